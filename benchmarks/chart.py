"""Draw the README's chart from the first table of training times in docs/benchmarks.md."""

from pathlib import Path

from thinned.report import plots

if __name__ == "__main__":
    docs = Path(__file__).parent.parent / "docs"
    lines = (docs / "benchmarks.md").read_text("utf-8").splitlines()
    header = next(i for i, line in enumerate(lines) if "| thinned | JAX" in line)
    names, times = ([cell.strip() for cell in lines[i].split("|")[2:]] for i in (header, header + 2))
    n_contestants = names.index("speed-up")
    names, times = names[:n_contestants], times[:n_contestants]
    bars = sorted(zip(map(float, times), names, strict=True), reverse=True)
    figure, (axes,) = plots.panels(size=(6.5, 2.6))
    colors = [plots.COLORS[0] if name == "thinned" else "#bbbbbb" for _, name in bars]
    labels = [name.replace("compiled", "PyTorch, compiled,") for _, name in bars]
    axes.bar_label(axes.barh(labels, [time for time, _ in bars], color=colors), padding=3)
    axes.set_xlabel("milliseconds per training step, 784-1024-1024-1024-10 on two cores")
    (docs / "images" / "speed.png").write_bytes(plots.png(figure))
