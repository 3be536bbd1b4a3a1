"""Other ways to run a published CTC model on the CPU. Each takes waveforms at 16 kHz and returns their texts."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import torch
import transformers

THREADS = torch.get_num_threads()


class _Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(inputs).logits


def _load(name, dtype=torch.float32):
    model = transformers.AutoModelForCTC.from_pretrained(name, dtype=dtype).eval()
    return model, transformers.AutoProcessor.from_pretrained(name)


def _inputs(processor, waveforms):
    return processor.feature_extractor(waveforms, sampling_rate=16000, return_tensors="pt", padding=True)


def with_transformers(name, dtype):
    """Parakeet runs in sorted batches. Padding changes wav2vec2-base's transcripts, so it runs singly."""
    model, processor = _load(name, dtype)
    is_parakeet = model.config.model_type == "parakeet_ctc"

    @torch.inference_mode()
    def transcribe(waveforms):
        order, texts = sorted(range(len(waveforms)), key=lambda index: len(waveforms[index])), {}
        size = 16 if is_parakeet else 1
        for batch in (order[first : first + size] for first in range(0, len(order), size)):
            inputs = _inputs(processor, [waveforms[index] for index in batch]).to(dtype)
            labels = model.generate(**inputs) if is_parakeet else model(**inputs).logits.argmax(dim=2)
            texts |= zip(batch, processor.batch_decode(labels), strict=True)
        return [texts[index] for index in range(len(waveforms))]

    return transcribe


def exported(name, directory):
    """The model as an ONNX file, for one utterance of any length."""
    path = directory / "float32.onnx"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        model, processor = _load(name)
        example = _inputs(processor, [torch.randn(48000).numpy()])[model.main_input_name]
        with warnings.catch_warnings(action="ignore"):
            axes = {"input_names": ["inputs"], "dynamic_axes": {"inputs": {1: "time"}}}
            torch.onnx.export(_Logits(model).eval(), (example,), str(path), dynamo=False, **axes)
    return path


def _singly(name, run_all):
    processor = transformers.AutoProcessor.from_pretrained(name)
    key = processor.feature_extractor.model_input_names[0]

    def transcribe(waveforms):
        logits = run_all([_inputs(processor, [samples])[key].numpy() for samples in waveforms])
        return [processor.batch_decode(scores.argmax(axis=2))[0] for scores in logits]

    return transcribe


def with_onnx_runtime(name, directory):
    """Matrix products in int8, with a thread for each utterance, which is quicker than sharing one."""

    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    if not (path := directory / "int8.onnx").exists():
        quantize_dynamic(exported(name, directory), path, op_types_to_quantize=["MatMul"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, pool = onnxruntime.InferenceSession(path, options), ThreadPoolExecutor(THREADS)
    return _singly(name, lambda inputs: list(pool.map(lambda one: session.run(None, {"inputs": one})[0], inputs)))


def with_openvino(name, directory):
    """In its own choice of precision, with a stream for each core."""
    import openvino

    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(THREADS)}
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(exported(name, directory), "CPU", settings))

    def run_all(inputs):
        logits = {}
        queue.set_callback(lambda request, index: logits.update({index: request.get_output_tensor().data.copy()}))
        for index, one in enumerate(inputs):
            queue.start_async({0: one}, index)
        queue.wait_all()
        return [logits[index] for index in range(len(inputs))]

    return _singly(name, run_all)
