"""`Steering.learn` on another model, with nothing tuned. Usage: steering_other.py MODEL ISSUES."""

import sys
import time

import ideology_lens as il

name, limit = sys.argv[1:]
model = il.load_model(name, dtype="bfloat16")
start = time.process_time()
steering = il.Steering.learn(model, il.data.issues())
print(f"Learned in {(time.process_time() - start) / 60:.0f} minutes of CPU time", flush=True)
found = il.compare(model, {"learned": steering}, baselines=[], limit=int(limit))
print(found)
il.data.write_table(found.texts, "results/steering_other.csv")
