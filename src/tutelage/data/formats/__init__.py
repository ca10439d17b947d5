"""The readers and writers of files.

A format's module has two functions: `recognises(path, head)`, given a file's first bytes, and
`read(files, **options)`, which gives a Dataset and raises InputError alone. It may have more:

- `pieces(files, **options)`, for streaming, if its files do not stand alone or are large.
- `is_stray(file, **options)`, if it also recognises files of its container that hold no steps.
- `options_for(keys)`, if it chooses its observations otherwise than by the option `observations`.
  That gives the options which load only those keys.
- `KEEPS_IMAGE_SIZE`, if its cameras are resized only when the user sets `image_size`.

A reader with the option `image_size` is given a Resizing, and resizes as it decodes. For the others
`detect` does that afterwards.

The manual's page of formats is made of the modules' docstrings, after their first paragraphs, and
of the sentences in `options`.
"""
