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

// Gradio counts only a pointer as releasing a slider. Keys should count too.
document.addEventListener("keyup", ({ target, key }) => {
  const moved = target.type === "range" ? /^(Arrow|Page|Home|End)/ : /^(ArrowUp|ArrowDown|Enter)/;
  if (target.matches("input[type=range], input[data-testid=number-input]") && moved.test(key)) {
    target.dispatchEvent(new PointerEvent("pointerup", { bubbles: true }));
  }
});
