"""Tells the pages in a server's log from what pages fetch by themselves: assets, data and prefetched pages."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.text import Distinct, as_mask
from trailcast.ingest.cleaning.urls import Page
from trailcast.ingest.verdicts import Drop, Mask

_ASSET = re.compile(
    r"""\.( css | [cm]?js | map | wasm | webmanifest | axd
          | a?png | jpe?g | jxl | gif | svgz? | ico | cur | webp | avif | hei[cf] | bmp | xbm | tiff?
          | woff2? | [to]tf | eot | swf | glb | gltf
          | mp[34] | mpe?g | m4[asv] | mov | avi | webm | wav | og[agv] | opus | aac | flac | m3u8 | mpd | ts | vtt
          )(\.(gz|br))?$
        | ^/( (robots|ads|app-ads|humans)\.txt | sitemap[^/]*\.xml(\.gz)? | (manifest\.json|browserconfig\.xml)
            | (\.well-known|_next/(static|image)|_nuxt|_ipx|_astro|_app/immutable|_vercel|cdn-cgi)(/.*)?
            | _image | \.netlify/images | (w/)?(load|thumb)\.php | wp-admin/load-(styles|scripts)\.php
            | (wpm|web-pixels(-manager)?)@.* | @(vite|fs|id)/.* | apple-app-site-association )$""",
    re.IGNORECASE | re.VERBOSE,
)
_ABOUT_A_FILE = re.compile(r"/(wiki/[^/]+|(tagged|tags?|topics?|packages?)/[^/]+\.js)$", re.IGNORECASE)
"""Pages such as `/wiki/File:Harbour.jpg` and `/tagged/node.js`."""
_DATA = re.compile(
    r"""\.(json|xml|rss|atom|data|rsc|ashx|asmx)$
        | /(admin-ajax|wp-cron|xmlrpc|api)\.php$ | /wp-json(/|$)
        # Elsewhere these words may be a page's subject, as in /docs/graphql and /tags/ajax.
        | (^|/v\d+|/api)/(graphql|ajax|xhr)$ | (?<!/docs)/(ajax|xhr)/(?!.*\.html?$)
        | ^/(api|graphql|trpc|rest/v\d+|socket\.io|sockjs(-node)?|signalr|livewire)/(?!.*\.html?$)
        | ^/(_next|_server(fn|-islands)?|_actions|_app/remote|_blazor|__manifest|__nuxt_\w+)(/|$)
        | ^/(search/suggest|healthz|health-?check|readyz|livez|server-status|nginx_status|cable)$""",
    re.IGNORECASE | re.VERBOSE,
)
_DATA_QUERY = r"[?&](_data|wc-ajax|rest_route|section_id|sections|doing_wp_cron|ajax)="
_PREFETCH_QUERY = r"[?&]_rsc(=|&|$)"
"""Next.js fetches each link in view with this, and a log cannot tell that from a click."""
_PURPOSE = re.compile("prefetch|prerender|preview", re.IGNORECASE)
_ASSET_TYPE = re.compile(r"image/|font/|video/|audio/|text/css|.*(javascript|wasm)")
_DATA_TYPE = re.compile(r"(?!.*html).*(json|xml|protobuf|event-stream|x-component)")


def drop_what_is_no_page(fields: Fields, urls: pa.Array, pages: Distinct[Page], wanted: Mask) -> None:
    """Judge the `wanted` rows by their paths, their queries and any headers that were logged."""

    def header(name: str, test: Callable[[str], object]) -> Mask:
        values = fields.optional(name, strict=False)
        return np.zeros(fields.rows, bool) if values is None else Distinct(values, lambda v: v and test(v)).where()

    def query(pattern: str) -> Mask:
        return as_mask(pc.match_substring_regex(urls, pattern).fill_null(False))

    is_html = header("content_type", lambda name: "html" in name)
    is_asset = pages.where(lambda page: _ASSET.search(page.path) and not _ABOUT_A_FILE.search(page.path)) & ~is_html
    is_data = pages.where(lambda page: _DATA.search(page.path)) | query(_DATA_QUERY)
    unruled = wanted & ~pages.where(lambda page: page.is_ruled)
    fields.verdicts.give(Drop("asset"), wanted & (is_asset | header("content_type", _ASSET_TYPE.match)))
    fields.verdicts.give(Drop("data_call"), unruled & (is_data | header("content_type", _DATA_TYPE.match)))
    fields.verdicts.give(Drop("prefetch"), wanted & (query(_PREFETCH_QUERY) | header("purpose", _PURPOSE.search)))
