"""What a server should read ahead, so that the next request only continues it.

A hybrid model, such as qwen3.5, can step back in its cache only to a checkpoint. llama.cpp makes one a few tokens
before the end of each prompt, so the prompt of a warm-up must end where the next one still agrees with it.
"""

import re

#: The last token generated is not cached. After only one, the same warm-up sent again would equal the cache, and for
#: a hybrid model that crashes llama.cpp b9222.
WARM_TOKENS = 2

#: Architectures with recurrent layers, for a server that gives only the name.
HYBRID = re.compile(r"qwen3[._]?5|qwen3.?next|lfm2|nemotron_h|granite.*hybrid|falcon.h1|jamba|mamba|rwkv")

#: Up to the last place where a token ends whatever follows: after a word or number, or at the start of a line.
_SETTLED = re.compile(r".*(?:[^\W_](?=[\s.,:;!?)。，])|\n(?=\S))", re.DOTALL)


def shared_start(rendered: str, system: str) -> str:
    """The start of a `rendered` prompt that stays the same tokens with any message, and with recalled items.

    Empty if the template has changed the system text.
    """
    place, settled = rendered.find(system.strip()), _SETTLED.match(system.strip())
    return rendered[: place + settled.end()] if place >= 0 and settled else ""
