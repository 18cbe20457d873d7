// Paints on a .paintable picture. The trail is only a hint: the server draws what a stroke does.
(() => {
  const TINTS = { keep: "#22c55e", erase: "#f43f5e" };
  const strokes = [];
  derain.takeStrokes = () => JSON.stringify(strokes.splice(0));

  function brushAt(target) {
    const area = target.closest?.(".paintable"), tab = area?.closest(".tabitem");
    if (!area?.querySelector("img") || target.closest(".icon-button-wrapper")) return null;
    const tool = tab.querySelector(".brush input[type=radio]:checked")?.value ?? "keep";
    return tool in TINTS ? { area, tab, tool, size: +tab.querySelector(".brush-size input[type=range]").value } : null;
  }

  // Where the picture lies on the screen, zoomed and fitted into its element.
  function placeOf(image) {
    const box = image.getBoundingClientRect();
    let scale = Math.min(box.width / image.naturalWidth, box.height / image.naturalHeight);
    if (getComputedStyle(image).objectFit === "scale-down") scale = Math.min(scale, box.width / image.offsetWidth);
    const width = image.naturalWidth * scale, height = image.naturalHeight * scale;
    return { left: box.left + (box.width - width) / 2, top: box.top + (box.height - height) / 2, width, height };
  }

  addEventListener("pointerdown", (down) => {
    const brush = down.button === 0 && down.isPrimary && !down.shiftKey && brushAt(down.target);
    if (!brush) return;
    const place = placeOf(brush.area.querySelector("img")), points = [], painting = new AbortController();
    if (!place.width) return; // still loading
    const trail = Object.assign(document.createElement("canvas"), { className: "trail", width: innerWidth, height: innerHeight });
    (document.fullscreenElement ?? document.body).append(trail);
    const pen = Object.assign(trail.getContext("2d"), { strokeStyle: TINTS[brush.tool], lineWidth: brush.size, lineCap: "round", lineJoin: "round" });
    const extend = ({ clientX, clientY, isPrimary }) => {
      if (!isPrimary) return; // a second finger
      points.push([(clientX - place.left) / place.width, (clientY - place.top) / place.height]);
      pen.lineTo(clientX, clientY);
      pen.stroke();
    };
    const finish = ({ type }) => {
      painting.abort();
      trail.animate({ opacity: 0 }, { delay: 300, duration: 500 }).onfinish = () => trail.remove();
      if (type === "pointercancel") return;
      strokes.push({ tool: brush.tool, width: brush.size / place.width, points });
      brush.tab.querySelector(".send-strokes").click();
    };
    pen.moveTo(down.clientX, down.clientY);
    extend(down);
    addEventListener("pointermove", extend, { signal: painting.signal });
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, finish, { signal: painting.signal });
  }, true);

  // While a brush is chosen, the viewer pans only if Shift is held.
  for (const type of ["mousedown", "touchstart", "dragstart"]) {
    addEventListener(type, (event) => {
      if (event.shiftKey || !brushAt(event.target)) return;
      event.stopPropagation();
      event.preventDefault();
    }, { capture: true, passive: false });
  }
})();
