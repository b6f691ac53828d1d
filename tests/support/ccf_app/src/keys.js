export function add(request) {
  ccf.kv["keys"].set(ccf.strToBuf(request.body.text()), ccf.strToBuf("kept"));
  return { body: "first edition" };
}

export function list() {
  const keys = [];
  ccf.kv["keys"].forEach((_, key) => keys.push(ccf.bufToStr(key)));
  return { body: keys };
}
