# AdamW with warm-up and cosine decay.
optimizer: adamw
lr: 0.003
schedule: cosine
weight_decay: 0.01
