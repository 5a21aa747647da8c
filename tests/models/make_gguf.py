"""Converts SmolLM2-135M-Instruct for llama.cpp. Any chat model's GGUF file does as well.

pip install gguf huggingface_hub && python tests/models/make_gguf.py FILE"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def fetch(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name)).read_bytes()


def tensors(data):
    """Reads safetensors of bfloat16, which is the upper half of a float."""
    start = 8 + int.from_bytes(data[:8], "little")
    for name, place in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, last = (start + offset for offset in place["data_offsets"])
            halves = np.frombuffer(data[first:last], np.uint16).reshape(place["shape"])
            yield name, (halves.astype(np.uint32) << 16).view(np.float32)


def interleave(weights, heads):
    """llama.cpp rotates neighbouring pairs, where Transformers rotates a head's two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_tokenizer(out, config):
    tokenizer = json.loads(fetch("tokenizer.json"))
    numbers, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(numbers, key=numbers.get)
    kinds = gguf.TokenType
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(json.loads(fetch("tokenizer_config.json"))["chat_template"])


def convert(path):
    config, out = json.loads(fetch("config.json")), gguf.GGUFWriter(path, "llama")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(out, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(fetch("model.safetensors")):
        part = name.split(".")[-2]
        arranged = interleave(weights, heads[part]) if part in heads else weights
        stored = arranged.astype(np.float16) if weights.ndim > 1 else weights
        out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    convert(sys.argv[1])
