# shellcheck shell=bash

# pip cannot upgrade what Debian's python3-pip brings along, so it is installed as a wheel.
rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
wheel=$(echo /usr/share/python-wheels/pip-*.whl)
python3 "$wheel/pip" install --no-cache-dir --ignore-installed "$wheel" setuptools wheel packaging

# Every command starts as `bash -l`. Debian's profile would start two programs each time, and
# replace the PATH that the caller asked for.
cat >/etc/profile <<'PROFILE'
if [ -n "${PS1-}" ] && [ -n "${BASH-}" ]; then . /etc/bash.bashrc; fi
for script in /etc/profile.d/*.sh; do
    if [ -r "$script" ]; then . "$script"; fi
done
unset script
PROFILE
rm -f /etc/profile.d/* /etc/skel/.bash_logout
cp /etc/skel/.profile /root/.profile

useradd --create-home --uid 1000 --shell /bin/bash --groups sudo user
chmod 755 /root /home/user

# A sandbox has no system log, and may not raise its limits as a PAM session would.
cat >/etc/sudoers.d/user <<'SUDOERS'
Defaults !fqdn, !pam_session, !pam_setcred, !syslog, !use_pty
Defaults env_keep += "SSL_CERT_FILE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS DEBIAN_FRONTEND"
user ALL=(ALL:ALL) NOPASSWD: ALL
SUDOERS
chmod 440 /etc/sudoers.d/user
visudo --check
echo 'Set disable_coredump false' >>/etc/sudo.conf

echo 'debconf debconf/frontend select Noninteractive' | debconf-set-selections
