# shellcheck shell=bash

# A template whose parts do not work together fails here, and not in a sandbox.
pip check
python3 -c 'import aiohttp, bokeh, cv2, gensim, imageio, kaleido, librosa, nltk, numba, skimage
import soundfile, spacy, textblob, tornado, xarray'
Rscript -e 'library(jsonlite); library(ggplot2); png(tempfile()); plot(1:3); dev.off()'
java -version
