// Shows a camera's zones over its picture, and lets people draw them.

const SVG = "http://www.w3.org/2000/svg";

export function zoneEditor(card, save) {
  const part = (name) => card.querySelector(name);
  const svg = part("svg");
  let saved = [];
  let draft = null;
  let corners = [];

  function shape(tag, points, kind) {
    const element = document.createElementNS(SVG, tag);
    element.setAttribute("points", points.join(" "));
    element.setAttribute("class", kind);
    return element;
  }

  function row(zone, index) {
    const item = Object.assign(document.createElement("li"), { className: "bar" });
    const textContent = `${zone.name || `zone ${index + 1}`}${zone.exempt ? " (exempt)" : ""}`;
    const remove = Object.assign(document.createElement("button"), { textContent: "Remove" });
    remove.onclick = () => show(draft.filter((each) => each !== zone), corners);
    item.append(Object.assign(document.createElement("span"), { textContent }), remove);
    return item;
  }

  function show(zones, points = [], message = "") {
    [draft, corners] = [zones, points];
    svg.replaceChildren(
      ...(draft ?? saved).map((zone) => shape("polygon", zone.points, zone.exempt ? "exempt" : "")),
      shape("polyline", corners, ""),
      ...corners.map((corner) => shape("polyline", [corner, corner], "corner")),
    );
    card.classList.toggle("editing", Boolean(draft));
    part(".editor").hidden = !draft;
    part(".edit").hidden = Boolean(draft);
    part("ul").replaceChildren(...(draft ?? []).map(row));
    part(".required").disabled = part(".exempt:is(button)").disabled = corners.length < 3;
    part(".message").textContent = message;
  }

  function add(exempt) {
    show([...draft, { name: part(".name").value, exempt, points: corners }]);
    part(".name").value = "";
  }

  svg.onclick = ({ clientX, clientY }) => {
    const { left, top, width, height } = svg.getBoundingClientRect();
    const snapped = (share) => (share < 0.015 ? 0 : share > 0.985 ? 1 : Number(share.toFixed(4)));
    if (draft) show(draft, [...corners, [snapped((clientX - left) / width), snapped((clientY - top) / height)]]);
  };
  part(".edit").onclick = () => show(saved);
  part(".cancel").onclick = () => show(null);
  part(".required").onclick = () => add(false);
  part(".exempt:is(button)").onclick = () => add(true);
  part(".save").onclick = async () => {
    if (corners.length) return show(draft, corners, "Add these corners as a zone first.");
    try {
      await save(draft);
      saved = draft;
      show(null);
    } catch (error) {
      show(draft, corners, error.message);
    }
  };

  return (zones) => {
    saved = zones;
    if (!draft) show(null);
  };
}
