// Draws the points that charts.py puts into each figure, with Chart.js.
const DARK = matchMedia("(prefers-color-scheme: dark)");
const UNITS = [[7200, 3600, "hours"], [120, 60, "minutes"], [0, 1, "seconds"]];

function describeChart(rows) {
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const points = rows.map(([tick, title, seconds, duration, rows, hasFailed]) =>
    ({ tick, title, seconds, duration, rows, hasFailed }));
  const [, size, unit] = UNITS.find(([least]) => Math.max(0, ...points.map((point) => point.seconds)) >= least);
  const axis = (text, more) => ({ beginAtZero: true, title: { display: true, text }, ...more });
  Chart.defaults.color = colour("quiet");
  Chart.defaults.borderColor = colour("line");
  return {
    data: {
      labels: points.map((point) => point.tick),
      datasets: [
        {
          type: "line", label: "Rows", yAxisID: "rows", data: points.map((point) => point.rows), spanGaps: true,
          borderColor: colour("green"), backgroundColor: colour("green"), borderWidth: 2, pointRadius: 2,
        },
        {
          type: "bar", label: "Duration", data: points.map((point) => point.seconds / size),
          minBarLength: 5, maxBarThickness: 36,
          backgroundColor: ({ dataIndex }) => colour(points[dataIndex]?.hasFailed ? "red" : "bar"),
        },
      ],
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 24 } },
        y: axis(`${unit} (bars)`),
        rows: axis("rows (line)", {
          position: "right", grid: { display: false },
          ticks: { precision: 0, format: { notation: "compact", maximumSignificantDigits: 3 } },
        }),
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          callbacks: {
            title: ([item]) => points[item.dataIndex].title,
            label: ({ dataset, dataIndex, raw }) =>
              dataset.type === "bar" ? points[dataIndex].duration : `${(raw ?? 0).toLocaleString("en")} rows`,
          },
        },
      },
    },
  };
}

function drawCharts() {
  for (const figure of document.querySelectorAll("figure[data-points]")) {
    const canvas = figure.querySelector("canvas");
    const wanted = DARK.matches + figure.dataset.points;
    if (canvas.drawn === wanted) continue;
    canvas.drawn = wanted;
    Chart.getChart(canvas)?.destroy();
    new Chart(canvas, describeChart(JSON.parse(figure.dataset.points)));
  }
}

drawCharts();
document.addEventListener("htmx:finally:request", drawCharts);
DARK.addEventListener("change", drawCharts);
