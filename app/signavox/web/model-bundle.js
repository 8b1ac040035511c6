// Builds the .task file that HolisticLandmarker loads, in the page and in Python. Neither runtime
// includes models, so they come from @mediapipe/holistic, with the metadata that Tasks requires.
import { readFileSync } from "node:fs";
import { zipSync } from "fflate";
import { Builder, ByteBuffer } from "flatbuffers";

// A model's input is (pixel - mean) / std.
const UNIT_RANGE = { mean: 0, std: 255 };
const SIGNED_RANGE = { mean: 127.5, std: 127.5 };
// The name in the bundle, the name in the package, and the input normalization.
const MODELS = [
  ["face_detector", "face_detection_short_range", SIGNED_RANGE],
  ["face_landmarks_detector", "face_landmark", UNIT_RANGE],
  ["hand_landmarks_detector", "hand_landmark_full", UNIT_RANGE],
  ["hand_roi_refinement", "hand_recrop", UNIT_RANGE],
  ["pose_detector", "pose_detection", SIGNED_RANGE],
  ["pose_landmarks_detector", "pose_landmark_full", UNIT_RANGE],
];

// Field indices in TensorFlow Lite's schema.fbs and metadata_schema.fbs.
const MODEL = { version: 0, buffers: 4, metadata: 6 };
// operator_codes, subgraphs, description, metadata_buffer and signature_defs.
const UNCHANGED_MODEL_FIELDS = [1, 2, 3, 5, 7];
const BUFFER = { data: 0 };
const METADATA = { name: 0, buffer: 1 };
const MODEL_METADATA = { subgraphMetadata: 3 };
const SUBGRAPH_METADATA = { inputTensorMetadata: 2 };
const TENSOR_METADATA = { processUnits: 4 };
const PROCESS_UNIT = { optionsType: 0, options: 1 };
const NORMALIZATION_OPTIONS = { unionType: 1, mean: 0, std: 1 };
const MAX_FIELD_COUNT = 8;
const BUFFER_ALIGNMENT = 16;
// A zip entry's local header and the header of one extra field, whose ID no reader interprets.
const ZIP_HEADER_BYTES = 30 + 4;
const PADDING_FIELD_ID = 0xffff;

/** Returns the .task file's bytes, which depend only on the package's content. */
export function buildModelBundle(packageDirectory) {
  const entries = MODELS.map(([entryName, sourceName, normalization]) => {
    const source = readModel(packageDirectory, `${sourceName}.tflite`);
    const model = addMetadata(source, buildMetadata(normalization));
    return buildAlignedEntry(`${entryName}.tflite`, model);
  });
  // MediaPipe reads only uncompressed entries.
  return zipSync(Object.fromEntries(entries), { level: 0, mtime: new Date(2000, 0) });
}

/**
 * MediaPipe reads weights in place and copies those that are unaligned. A model's length is a
 * multiple of BUFFER_ALIGNMENT, so padding each header to a multiple too aligns every entry.
 */
function buildAlignedEntry(name, model) {
  const paddingBytes = BUFFER_ALIGNMENT - ((ZIP_HEADER_BYTES + name.length) % BUFFER_ALIGNMENT);
  return [name, [model, { extra: { [PADDING_FIELD_ID]: new Uint8Array(paddingBytes) } }]];
}

/** A model is either a byte range of the Emscripten data file or a separate file. */
function readModel(packageDirectory, fileName) {
  const prefix = `${packageDirectory}/holistic_solution_packed_assets`;
  const [, index] = readFileSync(`${prefix}_loader.js`, "utf8").match(/loadPackage\((\{.*\})\)/);
  const range = JSON.parse(index).files.find(({ filename }) => filename.endsWith(`/${fileName}`));
  if (!range) return readFileSync(`${packageDirectory}/${fileName}`);
  return readFileSync(`${prefix}.data`).subarray(range.start, range.end);
}

/** Returns a ModelMetadata FlatBuffer that gives the one input tensor NormalizationOptions. */
function buildMetadata({ mean, std }) {
  const builder = new Builder();
  const options = writeTable(builder, {
    [NORMALIZATION_OPTIONS.mean]: writeFloatVector(builder, mean),
    [NORMALIZATION_OPTIONS.std]: writeFloatVector(builder, std),
  });
  const processUnit = writeTable(builder, { [PROCESS_UNIT.options]: options }, () =>
    builder.addFieldInt8(PROCESS_UNIT.optionsType, NORMALIZATION_OPTIONS.unionType, 0),
  );
  const writeParent = (field, child) =>
    writeTable(builder, { [field]: writeOffsetVector(builder, [child]) });
  const tensor = writeParent(TENSOR_METADATA.processUnits, processUnit);
  const subgraph = writeParent(SUBGRAPH_METADATA.inputTensorMetadata, tensor);
  builder.finish(writeParent(MODEL_METADATA.subgraphMetadata, subgraph), "M001");
  return builder.asUint8Array();
}

/**
 * Returns `model` with `metadata` as its only Metadata entry.
 *
 * FlatBuffer offsets are relative, so `model` is embedded unchanged and a new root table refers
 * into it. That needs no code for the rest of the schema.
 */
function addMetadata(model, metadata) {
  const builder = new Builder();
  // A builder's offsets count back from the end of its buffer. A vector starts with its length.
  const modelOffset = writeByteVector(builder, model) - 4;
  const source = new ByteBuffer(model);
  const root = source.__indirect(0);
  const findField = (index) => {
    const offset = source.__offset(root, 4 + 2 * index);
    return offset && root + offset;
  };
  const relocateReference = (position) => position && modelOffset - source.__indirect(position);

  const buffersField = findField(MODEL.buffers);
  const buffers = Array.from({ length: source.__vector_len(buffersField) }, (_, index) =>
    relocateReference(source.__vector(buffersField) + 4 * index),
  );
  const metadataBuffer = writeTable(builder, { [BUFFER.data]: writeByteVector(builder, metadata) });
  const name = builder.createString("TFLITE_METADATA");
  const entry = writeTable(builder, { [METADATA.name]: name }, () =>
    builder.addFieldInt32(METADATA.buffer, buffers.length, 0),
  );
  const offsets = {
    [MODEL.buffers]: writeOffsetVector(builder, [...buffers, metadataBuffer]),
    [MODEL.metadata]: writeOffsetVector(builder, [entry]),
  };
  for (const index of UNCHANGED_MODEL_FIELDS) offsets[index] = relocateReference(findField(index));
  const newRoot = writeTable(builder, offsets, () =>
    builder.addFieldInt32(MODEL.version, source.readUint32(findField(MODEL.version)), 0),
  );
  builder.finish(newRoot, "TFL3");
  return builder.asUint8Array();
}

/** `offsets` maps field indices to offsets, where 0 is an absent field. */
function writeTable(builder, offsets, addScalarFields) {
  builder.startObject(MAX_FIELD_COUNT);
  for (const [index, offset] of Object.entries(offsets)) {
    builder.addFieldOffset(Number(index), offset, 0);
  }
  addScalarFields?.();
  return builder.endObject();
}

function writeOffsetVector(builder, offsets) {
  builder.startVector(4, offsets.length, 4);
  for (const offset of offsets.toReversed()) builder.addOffset(offset);
  return builder.endVector();
}

function writeFloatVector(builder, value) {
  builder.startVector(4, 1, 4);
  builder.addFloat32(value);
  return builder.endVector();
}

function writeByteVector(builder, bytes) {
  builder.prep(BUFFER_ALIGNMENT, bytes.length);
  return builder.createByteVector(bytes);
}
