"""Draws races as bars, each race to its own scale."""

from html import escape

_LEFT, _WIDTH, _ROW = 130, 470, 22


def draw_chart(races):
    shapes, y = [], 6
    for title, times in races.items():
        y += _ROW
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, seconds in sorted(times.items(), key=lambda item: item[1]):
            y += _ROW
            width = _WIDTH * seconds / max(times.values())
            shapes += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LEFT}" y="{y - 13}" width="{width:.0f}" height="17" rx="2" fill="{"#2160c4" if name == "datatrans" else "#aab2bd"}"/>',
                f'<text x="{_LEFT + width + 6:.0f}" y="{y}">{seconds:.1f} s</text>',
            ]
        y += 10
    size = f'width="{_LEFT + _WIDTH + 70}" height="{y + 8}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1b2129">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
