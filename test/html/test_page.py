"""The web page: what its file holds, and what a browser makes of it."""

import html
import json
import re
import shutil
import subprocess

import pytest
from check.made_up import MS, US, changed, report
from harness import TIMEOUT

MARKUP = "</script><img src=x onerror=\"document.title='taken'\"><!--"
KERNEL_TIMES = {"small": 900 * US, "large": 2000 * MS, "middling": 30 * MS}  # not in order as text


def full_report():
    document = report(changed({f"step/{MARKUP.replace('/', '')}": {"ns": MS}}), description=MARKUP, emitted=9)
    path = {"frame": 2, "total_ns": 9 * MS, "by_kind": {"kernel": 6 * MS, "cpu": 3 * MS}}
    device = {"busy_ns": 75, "idle_ns": 25, "compute_ns": 50, "communication_ns": 35, "overlap_ns": 10, "id": 0}
    times = {"first": 1, "frames_per_point": 1, "mean_ns": [MS, 3 * MS, MS], "max_ns": [MS, 3 * MS, MS]}
    return {
        **document,
        "summary": {"bound_by": "gpu", "message": f"Kernels bound it. {MARKUP}"},
        "findings": [
            {"kind": "gpu_idle", "message": MARKUP, "advice": "Feed it.", "saving_ns": MS, "saving_share": 0.1}
        ],
        "kernels": [{"name": name, "calls": 1, "total_ns": ns} for name, ns in {**KERNEL_TIMES, MARKUP: 1}.items()],
        "processes": [{"pid": 10 + rank, "rank": rank, "frame_p50_ns": MS, "frame_times": times} for rank in (0, 1)],
        "devices": [{**device, "pid": 10 + rank, "idle_causes": {"host": 25}} for rank in (0, 1)],
        "critical_path": {**path, "steps": [{"kind": "kernel", "name": MARKUP, "total_ns": 6 * MS}]},
        "stacks": [{"name": "main", "parent": None, "total_ns": 9}, {"name": MARKUP, "parent": 0, "total_ns": 5}],
    }


def page_of(sandbox, document):
    (sandbox.directory / "saved.json").write_text(json.dumps(document))
    sandbox.zprof("report", "saved.json", "-o", "page.html")
    return sandbox.directory / "page.html"


def in_browser(page, script):
    """What the script returns, once the page has been drawn. The browser can resolve no host."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    probe = f"""<script>
        const all = (selector, within = document) => [...within.querySelectorAll(selector)];
        const texts = (selector, within) => all(selector, within).map((element) => element.textContent);
        const result = JSON.stringify((() => {{ {script} }})());
        document.body.append(make("output", {{}}, result));
    </script>"""
    page.write_text(page.read_text() + probe)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", f"--user-data-dir={page.parent}/c"]
    command = ["chromium", *flags, "--dump-dom", page.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=True)
    assert not [line for line in result.stderr.splitlines() if "CONSOLE" in line]
    (output,) = re.findall(r"<output[^>]*>(.*)</output>", result.stdout)
    return json.loads(html.unescape(output))


def test_the_file_stands_alone_and_holds_names_only_as_data(sandbox):
    text = page_of(sandbox, full_report()).read_text()
    assert "default-src 'none'" in text and not re.search(r"https?://|@import|url\(", text)
    assert "<img" not in text and "<!--" not in text and text.count("</script>") == 2


def test_a_huge_report_gives_a_page_under_2_mb(sandbox):
    def name(number):
        return f"{number} " + "long name " * 30

    zones = [
        {"path": [name(number // 100), name(number)], "calls": 1, "total_ns": number, "self_ns": 1, "gpu_ns": number}
        for number in range(4000)
    ]
    kernels = [{"name": name(number) * 4, "calls": 1, "total_ns": number} for number in range(500)]
    stacks = [{"name": name(number), "parent": number // 2 or None, "total_ns": 1} for number in range(2000)]
    document = {**full_report(), "zones": zones, "kernels": kernels, "stacks": stacks}
    assert page_of(sandbox, document).stat().st_size < 2_000_000


def test_a_browser_draws_it_and_it_answers_the_user(sandbox):
    seen = in_browser(
        page_of(sandbox, full_report()),
        """
        const cardOf = (title) => document.querySelector(`[data-title="${title}"]`);
        const click = (selector, text, within) =>
            all(selector, within).find((each) => each.textContent === text).click();
        const widthOf = (name) => all(".box").find((box) => box.textContent === name).style.width;
        const kernels = cardOf("Kernel"), ground = () => getComputedStyle(document.body).backgroundColor;
        const seen = {
            title: document.title, images: all("img").length, answer: texts(".answer p"), cards: texts(".card h2"),
            frames: all(".frame").map((frame) => frame.className),
            gpus: texts(".bar-row", cardOf("Where the GPU's time goes")),
            path: texts(".label", cardOf("Critical path")), width: widthOf("solve"), grounds: [ground()],
        };
        click(".box", "solve");
        seen.zoomed = [widthOf("solve"), texts(".box")];
        click("th button", "Total", kernels);
        seen.sorted = texts("td.name", kernels);
        click(".tabs button", "Sampled stacks");
        seen.stacks = texts(".box");
        document.querySelector("input").value = "RELAX";
        document.querySelector("input").dispatchEvent(new Event("input"));
        seen.found = texts("td.name", cardOf("Zone"));
        document.querySelector(".theme").click();
        seen.grounds.push(ground());
        return seen;
        """,
    )
    assert (seen["title"], seen["images"]) == (f"zprof report: {MARKUP}", 0)
    assert seen["answer"] == [
        "Bound by the GPU",
        f"Kernels bound it. {MARKUP}",
        "saves 1.00 ms (10%)",
        MARKUP,
        "Feed it.",
    ]
    assert seen["cards"][:4] == ["Frame times", "Where the GPU's time goes", "Critical path", "Flame graph"]
    assert seen["frames"] == ["frame", "frame slow", "frame"]
    assert seen["gpus"] == [f"Rank {rank}, GPU 040%10%25%25%100 ns" for rank in (0, 1)]
    assert seen["path"] == ["frame 2", MARKUP]
    assert float(seen["width"].rstrip("%")) == pytest.approx(100 * 5.5 / 9.7, abs=0.01)
    assert (seen["zoomed"][0], sorted(seen["zoomed"][1])) == ("100%", ["all", "relax", "solve", "step", "upload"])
    assert seen["sorted"] == ["large", "middling", "small", MARKUP]
    assert seen["stacks"] == ["all", "main", MARKUP]
    assert seen["found"] == ["step", "solve", "relax"]
    assert sorted(int(re.findall(r"\d+", colour)[0]) > 128 for colour in seen["grounds"]) == [False, True]


def test_a_diff_as_a_page(sandbox):
    name = MARKUP.replace("/", "")
    for side, document in {"a": report(), "b": report(changed({f"step/{name}": {"ns": 5 * MS}}))}.items():
        (sandbox.directory / f"{side}.json").write_text(json.dumps(document))
    sandbox.zprof("diff", "a.json", "b.json", "-o", "diff.html")
    script = 'return [texts(".answer p"), texts(".steps .label"), texts(".card h2"), all("img").length];'
    answer, bars, cards, images = in_browser(sandbox.directory / "diff.html", script)
    assert answer[0] == "Slower" and "from 8.74 ms to 13.8 ms" in answer[1]
    assert (bars, images) == ([f"step > {name}"], 0)
    assert cards == ["What changed", "What changed, per frame", "Appeared", "Notes"]
