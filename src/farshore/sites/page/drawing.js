// Samples and charts as elements. Users' text only ever becomes text nodes.

const $ = id => document.getElementById(id);
const short = value => String(Number(value.toPrecision(4)));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Round values from `low` to `high`, about `count` of them. */
function ticks(low, high, count) {
  const rough = (high - low) / count || 1, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough), first = Math.ceil(low / step);
  return filled(Math.floor(high / step + 1e-9) - first + 1, place => Number(((first + place) * step).toPrecision(12)));
}

/** A lane for each channel. Unless `fitted`, a channel has the same scale in all samples, so that levels compare. */
function recordingChart({channels, duration, axis}, width, fitted) {
  const left = 58, right = width - 18, title = 20, lane = title + Math.max(44, 300 / channels.length - title);
  const bottom = lane * channels.length + 4, x = share => left + share * (right - left), parts = [];
  for (const tick of ticks(0, duration, width / 110)) {
    const at = x(tick / (duration || 1));
    parts.push(shape("line", {class: "rule", x1: at, x2: at, y1: title, y2: bottom}));
    parts.push(shape("text", {x: at, y: bottom + 14, "text-anchor": "middle"}, String(tick)));
  }
  channels.forEach(({name, values, mean, own, shared}, number) => {
    const [low, high] = fitted ? own : shared, top = lane * number + title, height = lane - title;
    const y = value => top + height * (high > low ? (high - value) / (high - low) : 0.5);
    const step = (value, place) => value === null ? ""
      : `${place && values[place - 1] !== null ? "L" : "M"}${x(place / (values.length - 1 || 1)).toFixed(1)} ${y(value).toFixed(1)}h0`;
    parts.push(
      shape("text", {x: left, y: top - 4}, shape("tspan", {class: "name"}, name), mean === null ? " empty" : ` mean ${short(mean)}`),
      shape("text", {x: left - 5, y: top + 9, "text-anchor": "end"}, short(high)),
      shape("text", {x: left - 5, y: top + height, "text-anchor": "end"}, short(low)),
      shape("line", {class: "rule", x1: left, x2: right, y1: top + height, y2: top + height}),
      shape("path", {class: "curve", d: values.map(step).join("")}),
    );
  });
  parts.push(shape("text", {x: x(0.5), y: bottom + 30, "text-anchor": "middle"}, axis));
  return shape("svg", {viewBox: `0 0 ${width} ${bottom + 36}`, role: "img", "aria-label": "The recording"}, ...parts);
}

/** The interval after each label, and the limit. */
function funnelChart(course, {limit, share}, show) {
  const [width, height, left] = [350, 110, 46], [low, high] = share ? [Math.max(limit - 0.5, 0), 1] : [0, 2.5 * limit];
  const last = Math.max(30, Math.ceil(1.15 * course.length)), x = count => left + (width - left) * count / last;
  const y = value => 8 + (height - 8) * (high - Math.max(low, Math.min(value, high))) / (high - low);
  const edge = end => [[low, high], ...course].map((interval, count) => `${x(count)},${y(interval[end])}`);
  return shape("svg", {viewBox: `0 0 ${width} ${height + 18}`, role: "img", "aria-label": "The range after each label"},
    shape("polygon", {class: "band", points: [...edge(0), ...edge(1).reverse()].join(" ")}),
    shape("line", {class: "limit", x1: left, x2: width, y1: y(limit), y2: y(limit)}),
    shape("text", {x: width, y: y(limit) - 5, "text-anchor": "end"}, "limit"),
    ...[limit, ...[low, high].filter(end => Math.abs(y(end) - y(limit)) > 12)]
      .map(value => shape("text", {x: left - 5, y: y(value) + 4, "text-anchor": "end"}, show(value))),
    shape("text", {x: left, y: height + 15}, "0"),
    shape("text", {x: width, y: height + 15, "text-anchor": "end"}, `${last} labels`));
}

/** At full size, or larger if the image is small, around the place that was clicked. */
function zoom(image, event) {
  const {naturalWidth: width, naturalHeight: height} = image, box = image.getBoundingClientRect();
  const factor = Math.max(1, Math.floor(Math.min(innerWidth / width, innerHeight / height)));
  $("zoom").replaceChildren(element("img", {src: image.src, alt: image.alt, width: factor * width, height: factor * height}));
  $("zoom").showModal();
  const shown = Math.min(box.width / width, box.height / height);
  const offset = (at, start, size) => event ? (at - start - size / 2) / shown * factor : 0;
  $("zoom").scrollTo(
    (factor * width - innerWidth) / 2 + offset(event?.clientX, box.left, box.width),
    (factor * height - innerHeight) / 2 + offset(event?.clientY, box.top, box.height));
}

let fitted = false;

function drawSample(sample) {
  const parts = [];
  if (sample.image) parts.push(element("img", {src: sample.image, alt: "The sample", onclick: event => zoom(event.target, event)}));
  if (sample.sound) parts.push(element("audio", {src: sample.sound, controls: true, autoplay: true}));
  if ("text" in sample) parts.push(element("p", {dir: "auto"}, sample.text));
  if (sample.row) {
    const line = ([name, cell]) => element("div", {}, element("dt", {}, name), element("dd", {dir: "auto"}, cell));
    parts.push(element("dl", {}, ...sample.row.map(line)));
  }
  if (sample.recording) {
    const onclick = () => { fitted = !fitted; drawSample(sample); };
    parts.push(recordingChart(sample.recording, $("sample").clientWidth - 24, fitted));
    parts.push(element("button", {type: "button", id: "fit", ariaPressed: fitted, onclick}, "Fit the scales to this sample"));
  }
  if (sample.remark) parts.push(element("small", {}, sample.remark));
  $("sample").replaceChildren(...parts);
}
