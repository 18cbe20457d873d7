// Before follows After. Media events do not bubble, so they are caught on their way down.
for (const type of ["play", "pause", "seeking", "ratechange", "timeupdate"]) {
  document.addEventListener(type, ({ target }) => target.matches?.("video.leader") && follow(target), true);
}

function follow(leader) {
  const follower = leader.closest(".pair").querySelector(".follower");
  const lag = leader.currentTime - follower.currentTime;
  // Seeking stutters, so a small lag is made up by playing a little faster or slower.
  const jump = leader.paused || Math.abs(lag) > 0.25;
  if (jump) follower.currentTime = leader.currentTime;
  follower.playbackRate = leader.playbackRate * (jump ? 1 : 1 + 2 * lag);
  if (leader.paused) follower.pause();
  else follower.play().catch(() => {}); // a pause that overtakes it rejects it
}

document.addEventListener("click", ({ target }) => {
  const leader = target.matches("video.follower") && target.closest(".pair").querySelector(".leader");
  if (leader) leader.paused ? leader.play() : leader.pause();
});

// Gradio counts only a pointer as releasing a slider. Keys should count too, and so should a typed number.
const release = (input) => input.dispatchEvent(new PointerEvent("pointerup", { bubbles: true }));
const isNumberBox = (target) => target.matches?.("input[data-testid=number-input]");
document.addEventListener("keyup", ({ target, key }) => target.type === "range" && /^(Arrow|Page|Home|End)/.test(key) && release(target));
document.addEventListener("change", ({ target }) => isNumberBox(target) && release(target));
// On leaving the box, Gradio would move the number into range and tell nobody. The server says what is wrong with it.
document.addEventListener("blur", (event) => isNumberBox(event.target) && event.stopPropagation(), true);

// A file dropped anywhere on a tab goes to its drop zone.
const zoneFor = (target) => !target.closest?.(".drop-zone") && target.closest?.(".tabitem")?.querySelector(".drop-zone input[type=file]");
document.addEventListener("dragover", (event) => zoneFor(event.target) && event.preventDefault());
document.addEventListener("drop", (event) => {
  const input = zoneFor(event.target);
  if (!input || !event.dataTransfer.files.length) return;
  event.preventDefault();
  input.files = event.dataTransfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
}, true);

// The wheel zooms the viewer. Once that is zoomed out, it scrolls the page again.
const isZoomed = (image) => new DOMMatrix(image.style.transform).a !== 1;
addEventListener("wheel", (event) => {
  const image = event.target.closest?.("#comparison")?.querySelector("img");
  if (image && event.deltaY > 0 && !isZoomed(image)) event.stopPropagation();
}, true);

// The viewer zooms out whenever Before loads. A stroke only tints it, or takes the tint away.
let untinted;
document.addEventListener("load", (event) => {
  const image = event.target;
  if (!image.matches?.("#comparison img:first-of-type")) return;
  const isTinted = image.src.endsWith("/marked.png");
  if (isZoomed(image) && (isTinted || image.src === untinted)) event.stopPropagation();
  if (!isTinted) untinted = image.src;
}, true);

// A reload comes back to the tab that was open.
const tabs = () => [...document.querySelectorAll("[role=tablist] [role=tab]")];
document.addEventListener("click", ({ target }) => tabs().includes(target) && (derain.memory.derainTab = tabs().indexOf(target)));
derain.reopenTab = () => tabs()[derain.memory.derainTab]?.click();

// A clip on a tab that is out of sight stops.
document.addEventListener("timeupdate", ({ target }) => target.offsetParent || document.fullscreenElement || target.pause(), true);
