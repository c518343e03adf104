"""Servers' logs: whose request each line is, and whether it is a step."""

from urllib.parse import quote

import pytest

from tests.input_support import BROWSER, CRAWLER, NOON, as_bytes, column, decode, event_of, log_line, read
from trailcast.errors import TrailcastError

CLIENT = "203.0.113.9"
IIS_FIELDS = (
    "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) "
    "sc-status sc-substatus sc-win32-status time-taken"
)


def caddy(uri="/x.php?id=7", headers=None, peer=CLIENT, **fields):
    request = {"remote_ip": peer, "method": "GET", "host": "a.example", "uri": uri}
    request["headers"] = {name: [value] for name, value in ({"User-Agent": BROWSER} | (headers or {})).items()}
    return {"level": "info", "ts": NOON / 1000, "request": request, "user_id": "", "status": 200} | fields


def alb(client=f"{CLIENT}:41000", start="https "):
    request = '"GET https://a.example:443/x.php?id=7 HTTP/2.0"'
    start += "2026-03-04T12:00:00.000100Z app/a/1"
    return f'{start} {client} 10.0.0.1:80 0 0.02 0 200 200 3 9 {request} "{BROWSER}" - -'


def cloudfront(agent=BROWSER, peer=CLIENT):
    start = ["2026-03-04", "12:00:00", "FRA2", "9", peer, "GET", "d1.cdn.example", "/x.php", "200", "-", quote(agent)]
    return "\t".join([*start, "id=7", "-", "Hit", "r1", "a.example", "https", "3", "0.1", *"-" * 14])


def iis(client=CLIENT):
    return f"2026-03-04 12:00:00 10.0.0.1 GET /x.php id=7 443 - {client} {BROWSER.replace(' ', '+')} - 200 0 0 15"


def visitor(line):
    return event_of(line.encode() if isinstance(line, str) else line)["visitor"]


@pytest.mark.parametrize(
    ("line", "host"),
    [
        (as_bytes(caddy()).decode(), "a.example"),
        (alb(), "a.example"),
        (alb(f"{CLIENT}:41001", start=""), "a.example"),
        (cloudfront(), "a.example"),
        (iis(), ""),
    ],
)
def test_each_server_s_line_is_the_same_visit_on_kafka_and_in_a_file(tmp_path, line, host):
    (tmp_path / "log").write_text(line + "\r\n")
    for result in (decode(line.encode(), timezone="Asia/Tokyo"), read(tmp_path / "log")):
        (event,) = result.events
        assert (event["visitor"], event["timestamp"]) == (visitor(log_line()), NOON)
        assert event["action"] == f"{host}/x.php?id=:id"


def test_a_w3c_file_is_read_by_its_latest_fields(tmp_path):
    other_fields = "#Fields: c-ip cs-uri-stem date time cs(User-Agent)"
    lines = ["#Software: IIS", IIS_FIELDS, iis(), "2026-03-04 12:00", other_fields]
    lines += [f'{CLIENT} /b 2026-03-04 12:00:01 "{BROWSER}"', f"{CLIENT} /c 2026-03-04 12:00:02 {quote(CRAWLER)}"]
    (tmp_path / "u_ex.log").write_text("\ufeff" + "\r\n".join(lines))
    result = read(tmp_path / "u_ex.log")
    assert (column(result, "action"), len(set(column(result, "visitor")))) == (["/x.php?id=:id", "/b"], 1)
    assert ([bad["source"]["line"] for bad in result.rejected], result.drops) == ([4], {"bot": 1})
    assert decode(IIS_FIELDS.encode()).drops == {"not_navigation": 1}


@pytest.mark.parametrize(
    "line",
    [
        log_line().replace(b"- - ", b" -  -\t").replace(b'" 200 ', b'"  200  '),
        log_line() + b' 0.012 "-" upstream=10.0.0.7:80',
        log_line().replace(b"04/Mar/2026:13:00:00 +0100", b"2026-03-04T13:00:00+01:00"),
        log_line(client=f"{CLIENT}:5123"),
        log_line(client=f"::ffff:{CLIENT}"),
        log_line(client=f"{CLIENT} 10.0.0.1"),
        log_line(client="10.0.0.2") + f' "{CLIENT}"'.encode(),
        log_line(client="127.0.0.1") + f' rt=0.1 xff="192.168.1.4, {CLIENT}:99, 198.51.100.1" 10.0.0.7:80'.encode(),
        log_line() + b' "198.51.100.1"',
        caddy(peer="172.18.0.1", headers={"X-Forwarded-For": CLIENT}),
        iis("10.0.0.2") + f" {CLIENT},+10.0.0.3",
        log_line(client=f"10.0.0.1 ({CLIENT}, 10.0.0.3)"),
        log_line(client=f"{CLIENT} (-)"),
        log_line(client=f"{CLIENT} - [{CLIENT}]"),
        log_line(client=f"{CLIENT} -"),
        log_line(client=f"_ {CLIENT}"),
        b"<190>Mar  4 12:00:00 web-1 nginx: " + log_line(),
        b"2026-03-04T12:00:00.1+00:00 web-1 httpd[7]: " + log_line(),
        log_line(client=f"198.51.100.7:443 {CLIENT}"),
        log_line(client="10.0.0.2") + f' 198.51.100.7:443 host=198.51.100.8 "{CLIENT}"'.encode(),
        log_line().replace(b" 512 ", b" 512 0.003 "),
        log_line().replace(b' 512 "-"', b' 512 "-" "https://a.example/"'),
        log_line().replace(b" 200 512 ", b' "200" "512" '),
    ],
)
def test_the_client_is_found_whatever_stands_around_it(line):
    assert visitor(line) == visitor(log_line())


def test_visitors_of_an_intranet_and_over_ipv6():
    assert visitor(log_line(client="10.0.0.2") + b' "10.1.1.1"') == visitor(log_line(client="10.1.1.1"))
    assert visitor(log_line(client="10.1.1.1") + b" 10.0.0.7:80") == visitor(log_line(client="10.1.1.1"))
    assert visitor(log_line(client="[2001:db8::1]:443")) == visitor(alb("2001:db8:0::1:41000"))


def test_a_forwarded_address_from_a_public_proxy_counts_once_it_is_mapped():
    line = cloudfront(peer="198.51.100.1").replace("\t0.1\t-", f"\t0.1\t{CLIENT}").encode()
    assert event_of(line, fields={"ip": "x-forwarded-for"})["visitor"] == visitor(log_line()) != visitor(line)


@pytest.mark.parametrize("host", [b"a.example", b'"a.example"'])
def test_the_host_may_stand_before_the_request(host):
    assert event_of(log_line("GET /a HTTP/1.1").replace(b"] ", b"] " + host + b" "))["action"] == "a.example/a"


@pytest.mark.parametrize(
    ("fields", "login"), [(b"- Ann Lee", "Ann Lee"), (b"- - ann", "ann"), (b"- a.example -", None)]
)
def test_a_login_may_have_spaces(fields, login):
    assert event_of(log_line().replace(b"- -", fields))["user_id"] == login


def test_a_w3c_log_may_give_its_date_once(tmp_path):
    (tmp_path / "a").write_text(f"#Date: 2026-03-04 00:00:07\n#Fields: time c-ip cs-uri-stem\n12:00:00 {CLIENT} /a")
    assert column(read(tmp_path / "a"), "timestamp") == [NOON]


@pytest.mark.parametrize("fields", [{}, {"user_id": 1, "url": 3}])
def test_an_unknown_log_is_not_said_to_have_columns_to_map(tmp_path, fields):
    (tmp_path / "a").write_text(f"{CLIENT} 1772625600 /a\n")
    with pytest.raises(TrailcastError, match="is no known log"):
        read(tmp_path / "a", fields=fields)


def cloudfront_table(path, date="2026-03-04", time="12:00:00", delimiter="\t"):
    names = "date time edge bytes c-ip cs-method cs(Host) cs-uri-stem sc-status referrer cs(User-Agent) cs-uri-query"
    path.write_text("\n".join(map(delimiter.join, [names.split(), [date, time, *cloudfront().split("\t")[2:12]]])))
    return path


@pytest.mark.parametrize("spelling", [{}, {"delimiter": ", "}, {"date": "04.03.2026"}, {"date": "4 Mar 2026"}])
def test_a_w3c_log_that_a_spreadsheet_saved(tmp_path, spelling):
    result = read(cloudfront_table(tmp_path / "a", **spelling), timezone="Asia/Tokyo")
    assert (column(result, "timestamp"), result.rejected) == ([NOON], [])


def test_the_advice_on_a_w3c_log_s_dates_works(tmp_path):
    path = cloudfront_table(tmp_path / "a", date="04/03/2026")
    with pytest.raises(TrailcastError, match='"%d/%m/%Y %H:%M:%S%z"'):
        read(path)
    assert column(read(path, time_format="%d/%m/%Y %H:%M:%S%z"), "timestamp") == [NOON]


@pytest.mark.parametrize(("date", "time"), [("46085", "12:00:00"), ("2026-03-04", "0.5")])
def test_a_date_or_a_time_of_day_that_is_a_spreadsheet_s_number_is_refused(date, time):
    fields = {"user_id": "id", "action": "page", "date": "day", "timestamp": "time"}
    (rejected,) = decode({"id": 1, "page": "a", "day": date, "time": time}, fields=fields).rejected
    assert "spreadsheet's number" in rejected["reason"]


def test_a_common_log_may_have_further_fields():
    assert event_of(b'::1 - - [04/Mar/2026:12:00:00 +0000] "GET /a HTTP/1.1" 200 5 0.003')["action"] == "/a"


@pytest.mark.parametrize(
    ("reason", "paths"),
    [
        ("asset", "/a.jxl /app.js?ver=3 /m.mjs /_next/image?url=%2Fa.png /_nuxt/x /cdn-cgi/rum /w/load.php?m=1"),
        (
            "data_call",
            "/api/stock?sku=8 /_next/data/k9/a.json /graphql /wp-admin/admin-ajax.php /?wc-ajax=x /a?_data=r",
        ),
        ("asset", "/wp-admin/load-styles.php?c=1 /wpm@a1/pixel/sandbox/ /@vite/client /apple-app-site-association"),
        ("data_call", "/__manifest?p=/a /_app/remote/a/b /_serverFn/a /search/suggest?q=a /cart?sections=a"),
        ("data_call", "/v1/graphql /shop/ajax/stock /blog/wp-json/wp/v2/posts"),
        (None, "/docs/graphql /learn/graphql/queries /tags/ajax /docs/ajax/forms"),
        ("prefetch", "/pricing?_rsc=1a2b3 /blog?page=2&_rsc=1"),
        (None, "/api/reference.html /docs/api/keys /wiki/File:Harbour.jpg /tagged/node.js /notes.txt /rapid"),
    ],
)
def test_what_a_page_fetches_by_itself_is_no_step(reason, paths):
    result = decode(*(log_line(f"GET {path} HTTP/1.1") for path in paths.split()))
    assert result.drops == ({reason: len(paths.split())} if reason else {})


@pytest.mark.parametrize(
    ("record", "drops"),
    [
        (caddy(headers={"Sec-Purpose": "prefetch;prerender"}), {"prefetch": 1}),
        (log_line() + b' "-" "prefetch"', {"prefetch": 1}),
        (caddy("/stock", resp_headers={"Content-Type": ["application/json"]}), {"data_call": 1}),
        (caddy("/avatar/7", resp_headers={"Content-Type": ["image/svg+xml"]}), {"asset": 1}),
        (caddy("/why-next.js", resp_headers={"Content-Type": ["text/html; charset=utf-8"]}), {}),
        (caddy(headers={"User-Agent": "python-requests/2.32"}), {"bot": 1}),
        (caddy(status=101), {"failed_request": 1}),
    ],
)
def test_logged_headers_tell_a_page(record, drops):
    assert decode(record).drops == drops


def test_a_rule_makes_a_data_call_a_step():
    assert event_of(log_line("GET /api/hats HTTP/1.1"), url_rules={"(/api/.*)": r"\1"})["action"] == "/api/hats"
