# shellcheck shell=bash

# Drawing once proves that the packages fit together, and leaves matplotlib's font cache behind.
draw='
import io, IPython, e2b_charts, matplotlib.pyplot as plt, pandas, scipy, seaborn, sklearn
pandas.Series([1, 2], pandas.date_range("2026-01-01", periods=2)).plot()
plt.savefig(io.BytesIO())'
python3 -c "$draw"
mkdir -p /home/user/.cache
cp -r /root/.cache/matplotlib /home/user/.cache
chown -R user:user /home/user/.cache
chmod -R a+rX /root/.cache
