"""A long recording as overlapping segments, which are analysed in parallel and then stitched.

`plan` chooses the bounds from the recording alone. `worker` analyses one segment into `records`,
which `checkpoints` stores for a resumed run. `replay` joins the records of consecutive segments at
a frame that both have read, which makes indices and times exact, and `stitching` joins the tracks.
"""
