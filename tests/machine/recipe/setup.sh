# shellcheck shell=bash

python3 -m venv /opt/venv
/opt/venv/bin/pip install --no-cache-dir -r /.areia/python.txt
rm /usr/sbin/policy-rc.d

cat >/etc/systemd/system/trial.service <<'UNIT'
[Unit]
After=multi-user.target

[Service]
ExecStart=/srv/areia/tests/machine/inside/run
StandardOutput=tty
TTYPath=/dev/ttyS0
TasksMax=infinity

[Install]
WantedBy=multi-user.target
UNIT
systemctl enable trial.service
systemctl mask serial-getty@ttyS0.service apt-daily.timer apt-daily-upgrade.timer man-db.timer
