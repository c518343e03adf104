"""Servers' logs: whose request each line is, and whether it is a step."""

from urllib.parse import quote

import pytest

from tests.input_support import BROWSER, CRAWLER, NOON, as_bytes, column, decode, event_of, log_line, read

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
