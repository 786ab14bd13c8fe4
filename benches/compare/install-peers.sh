#!/usr/bin/env bash
# Puts Kubernetes, etcd, Nomad and wrk into DIR/bin, starting no service. Needs micromamba, on Debian.
set -euo pipefail
mkdir -p "${1:?usage: install-peers.sh DIR}/bin"
cd "$1"

[[ -d conda ]] || micromamba create -qy -p "$PWD/conda" -c conda-forge kubernetes-server=1.34.3 nomad=1.11.3
apt-get download -q etcd-server wrk libluajit-5.1-2 libluajit-5.1-common
for package in *.deb; do dpkg -x "$package" debian && rm "$package"; done

ln -sf "$PWD"/conda/bin/{kube-apiserver,kube-controller-manager,kube-scheduler,nomad} "$PWD/debian/usr/bin/etcd" bin/
libraries=$(dirname "$PWD"/debian/usr/lib/*/libluajit-5.1.so.2)
printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libraries" "$PWD/debian/usr/bin/wrk" >bin/wrk
chmod +x bin/wrk
