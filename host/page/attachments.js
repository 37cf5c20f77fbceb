// Images and videos are data URLs. The server knows a file by its content, so the type only tells the two apart.

const TYPES = {
  image: ["png", "jpeg", "jpg", "webp", "gif", "bmp", "tiff", "tif", "avif", "heic", "heif"],
  video: ["mp4", "m4v", "quicktime", "mov", "webm", "x-matroska", "matroska", "mkv"],
};
let attachments = [];

const kindOf = (url) => (url.startsWith("data:video/") ? "video" : "image");

function preview(src, controls) {
  return kindOf(src) === "video" ? element("video", { src, controls, muted: true }) : element("img", { src, alt: "An image" });
}

function setAttachments(urls) {
  attachments = urls;
  const thumbnail = (url, index) =>
    element(
      "button",
      { type: "button", title: "Remove", onclick: () => setAttachments(urls.filter((_, other) => other !== index)) },
      preview(url, false),
    );
  $("attachments").replaceChildren(...urls.map(thumbnail));
}

// Some systems give a HEIC or Matroska file no type.
function dataUrl(file) {
  const ending = (file.type || file.name).toLowerCase().split(/[/.]/).pop();
  const kind = Object.keys(TYPES).find((kind) => TYPES[kind].includes(ending));
  if (!kind) throw new Error("only PNG, JPEG, WebP, GIF, BMP, TIFF, AVIF, HEIC, MP4, MOV, WebM and Matroska can be sent");
  if (!can(kind === "image" ? "vision" : "video")) throw new Error(`this model takes no ${kind}s`);
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([file], { type: `${kind}/${ending}` }));
  });
}

async function attach(files) {
  notify();
  for (const file of [...files]) {
    try {
      const url = await dataUrl(file);
      setAttachments([...attachments, url]);
    } catch (error) {
      notify(`${file.name}: ${error.message}`);
    }
  }
}

