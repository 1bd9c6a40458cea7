"""Start the labelling page, load it with its scripts and styles, and give one answer."""

import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, Request, build_opener

COMMAND = "hbprior label rows.csv -o labels.csv --classes billing,delivery --browser"


def fetch(address: str, body: dict | None = None) -> str:
    data = body and json.dumps({"seat": "Ann", "who": "Ann", **body}).encode()
    request = Request(address, data, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return response.read().decode()


Path("rows.csv").write_text("text\nI was charged twice\nWhere is my parcel?\nRefund this invoice\n")
no_browser = os.environ | {"BROWSER": "true"}
with subprocess.Popen(COMMAND.split(), stderr=subprocess.PIPE, text=True, env=no_browser) as server:
    try:
        page = next(url[0] for line in server.stderr if (url := re.search(r"http://\S+", line)))
        assets = re.findall(r'(?:src|href)="([^"]+\.(?:js|css))"', fetch(page))
        assert assets and all(fetch(urljoin(page, asset)) for asset in assets)
        row = json.loads(fetch(f"{page}api/look", {"who": "Ann"}))["card"]["row"]
        fetch(f"{page}api/answer", {"row": row, "label": "billing"})
        assert "billing" in Path("labels.csv").read_text("utf-8")
    finally:
        server.kill()
print("The page was served, and kept an answer.")
