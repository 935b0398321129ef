"""One model shared by many visitors. Nothing here imports Gradio.

service.py    the model, the pools and the results that everybody shares
session.py    one visitor's state, and the erasure that it asks for
visitors.py   one visitor's folder
jobs.py       work in the background; queues.py takes turns at the model
gpu.py        what a job does with the model; experiments.py the same for the lessons
"""
