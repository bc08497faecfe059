// An element's data-play lists clips as "recording,start,end". A click plays them in turn.
const LEAD = 0.03, GAP_MS = 300;
const players = document.querySelectorAll("audio");
let timer;

function stop() {
  clearTimeout(timer);
  players.forEach(player => player.pause());
  document.querySelector(".playing")?.classList.remove("playing");
}

async function play(source, [clip, ...rest]) {
  const [recording, start, end] = clip.split(",").map(Number);
  const player = document.querySelector(`audio[data-recording="${recording}"]`);
  source.classList.add("playing");
  player.currentTime = Math.max(start - LEAD, 0);
  await player.play();
  (function untilTheEnd() {
    if (!player.paused && player.currentTime < end + LEAD) {
      timer = setTimeout(untilTheEnd, 10);
      return;
    }
    stop();
    if (rest.length) timer = setTimeout(play, GAP_MS, source, rest);
  })();
}

document.addEventListener("click", ({ target }) => {
  const source = target.closest("[data-play]");
  if (source) {
    stop();
    play(source, source.dataset.play.split(" ")).catch(() => {}); // a later click has cut it short
  }
});
