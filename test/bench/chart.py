"""Draws the cost of a zone under each profiler, as an SVG bar chart."""

WIDTH, ROW, LABELS, TOP = 760, 30, 250, 44
LONGEST_BAR = 400
OURS, OTHERS = "#1f77b4", "#999999"


def draw(rows):
    """`rows` are (label, nanoseconds, ratio to the floor)."""
    scale = LONGEST_BAR / max(ns for _, ns, _ in rows)
    height = TOP + ROW * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" '
        'font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Cost of one zone, and its ratio to two cycle-counter reads</text>',
    ]
    for index, (label, ns, ratio) in enumerate(sorted(rows, key=lambda row: row[1])):
        y, bar = TOP + ROW * index, ns * scale
        color = OURS if label.startswith("zprof") else OTHERS
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 16}" text-anchor="end">{label}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{bar:.1f}" height="22" fill="{color}"/>',
            f'<text x="{LABELS + bar + 6:.1f}" y="{y + 16}">{ns:.0f} ns, {ratio:.2f}x</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])
