const $ = (id) => document.getElementById(id);
const canvas = $("picture");
const LONGER_SIDE = 1600;
let photo, state, picture, outlines;
let queue = Promise.resolve();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// One request at a time, so that answers arrive in the order of the clicks.
function enqueue(message, work) {
  queue = queue.then(async () => {
    Object.assign($("status"), { textContent: message, className: "" });
    document.body.classList.add("busy");
    try {
      await work();
      $("status").textContent = "";
    } catch (error) {
      Object.assign($("status"), { textContent: error.message, className: "error" });
    }
    document.body.classList.remove("busy");
  });
}

async function post(url, body) {
  const response = await fetch(url, { method: "POST", body: body instanceof FormData ? body : JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function loadPicture() {
  const response = await fetch(`${photo.url}/view.jpg`, { cache: "no-store" });
  picture = await createImageBitmap(await response.blob());
}

function open(file) {
  if (!file) return;
  enqueue("Counting…", async () => {
    const form = new FormData();
    form.append("photo", file);
    form.append("channel", $("channel").value);
    form.append("z", $("z").value);
    photo = await post("/photos", form);
    outlines = new Map();
    await loadPicture();
    const zoom = LONGER_SIDE / Math.max(photo.width, photo.height);
    Object.assign(canvas, { width: photo.width * zoom, height: photo.height * zoom, hidden: false });
    for (const link of $("downloads").children) link.href = `${photo.url}/${link.dataset.file}`;
    $("invitation").hidden = true;
    $("tools").hidden = false;
    $("granularity").value = $("granularity").defaultValue;
    $("prototypes").replaceChildren();
    show(photo);
  });
}

function show(answer) {
  state = answer;
  for (const [id, contours] of Object.entries(state.outlines)) {
    outlines.set(Number(id), new Path2D(contours.map((points) => `M${points.join(" ")}Z`).join("")));
  }
  $("total").textContent = state.total;
  $("all").hidden = !state.picked;
  $("groups").replaceChildren(...state.groups.map((group) => {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = `rgb(${group.color})`;
    const remove = element("button", { onclick: () => removeGroup(group.number), title: "Erase these from the picture" }, "Remove");
    return element("li", {}, swatch, group.name, element("b", {}, group.count), remove);
  }));
  draw();
}

function draw() {
  const pen = canvas.getContext("2d");
  const zoom = canvas.width / photo.width;
  pen.resetTransform();
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  if (!$("outlined").checked) return;
  pen.setTransform(zoom, 0, 0, zoom, zoom / 2, zoom / 2);
  pen.lineWidth = 3 / zoom;
  for (const group of state.groups) {
    pen.strokeStyle = `rgb(${group.color})`;
    pen.fillStyle = `rgba(${group.color},0.2)`;
    for (const id of group.objects) {
      pen.fill(outlines.get(id));
      pen.stroke(outlines.get(id));
    }
  }
}

function removeGroup(group) {
  enqueue("Filling in…", async () => {
    const answer = await post(`${photo.url}/remove`, { group });
    await loadPicture();
    show(answer);
  });
}

// While the slider moves, only its latest position is asked for.
let regroupWaiting = false;
function regroup() {
  if (regroupWaiting) return;
  regroupWaiting = true;
  enqueue("", async () => {
    regroupWaiting = false;
    show(await post(`${photo.url}/regroup`, { granularity: $("granularity").valueAsNumber }));
  });
}

canvas.onclick = (event) => {
  const zoom = photo.width / canvas.clientWidth;
  const point = { x: event.offsetX * zoom, y: event.offsetY * zoom };
  const action = document.querySelector("[name=click]:checked").value;
  enqueue("Looking…", async () => show(await post(`${photo.url}/${action}`, point)));
};

$("fit").onclick = () => enqueue("Fitting; this takes some seconds…", async () => {
  const fitted = await post(`${photo.url}/fit`, {});
  const figures = [...fitted.prototypes, ["Reconstruction", fitted.reconstruction]];
  $("prototypes").replaceChildren(...figures.map(([name, src]) =>
    element("figure", {}, element("img", { src, alt: name }), element("figcaption", {}, name))));
});

$("granularity").oninput = $("all").onclick = regroup;
$("outlined").onchange = draw;
$("photo").onchange = $("channel").onchange = $("z").onchange = () => open($("photo").files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  $("photo").files = event.dataTransfer.files;
  open($("photo").files[0]);
};
