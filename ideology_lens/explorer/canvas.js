// Draws the model's figure, and reports where in the plot the user clicks.

async function load(script) {
  await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  return window.Plotly;
}

export default {
  async render({ model, el }) {
    // Plotly is no part of this module: anywidget drops every update to a widget that takes over 2 s to load.
    const Plotly = await (window.ideologyLensPlotly ??= load(model.get("plotly_script")));
    const plot = el.appendChild(document.createElement("div"));
    const draw = () => {
      if (!plot.offsetWidth) return; // in a hidden tab text has no size, and the titles would overprint
      const { data, layout } = JSON.parse(model.get("figure"));
      const config = { showSendToCloud: false, displaylogo: false, doubleClick: false };
      return Plotly.react(plot, data, { ...layout, uirevision: "keep the zoom" }, config);
    };
    // Plotly reports clicks on data alone. Its drag layer covers the plot, and gets every click that is no drag.
    plot.addEventListener("click", ({ target, clientX, clientY }) => {
      if (!target.classList.contains("nsewdrag")) return;
      const box = target.getBoundingClientRect();
      const along = ({ range: [start, end] }, share) => start + share * (end - start);
      model.send({
        x: along(plot.layout.xaxis, (clientX - box.left) / box.width),
        y: along(plot.layout.yaxis, (box.bottom - clientY) / box.height),
      });
    });
    model.on("change:figure", draw);
    const shown = new ResizeObserver(draw);
    shown.observe(el);
    return () => {
      shown.disconnect();
      Plotly.purge(plot);
    };
  },
};
