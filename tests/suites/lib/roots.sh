# shellcheck shell=bash
# Two trees of Debian's packages, of this machine's release and from its own mirrors. Each is made once and kept.
cache=/var/cache/skerry-tests

# What the tests run in.
guest_packages=(systemd-sysv dbus libpam-systemd procps iproute2 man-db bash-completion openssh-server e2fsprogs)
# What boots it. These are only unpacked, since installing them would replace some of this machine's own packages.
tool_packages=(systemd-container qemu-system-x86)
kernel_package=linux-image-cloud-amd64

debian_sources() {
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
        'Created-By: Packages' 'Origin: Debian' 'Component: main' | sort -u
}

# bootstrap DIR VARIANT PACKAGE...
bootstrap() {
    local sources packages=${*:3}
    mapfile -t sources < <(debian_sources)
    [ ${#sources[@]} -gt 0 ] || fail "apt has no source of Debian's packages"
    # Proxies and the like carry over, and are not left in the tree.
    apt-config dump --no-empty Acquire >"$1.apt"
    unshare --mount --pid --fork --kill-child \
        mmdebstrap --variant="$2" --include="${packages// /,}" --aptopt="$1.apt" --dpkgopt=force-unsafe-io \
        --skip=check/qemu '' "$1" "${sources[@]}"
    rm -f "$1.apt" "$1/etc/apt/apt.conf.d/99mmdebstrap"
}

make_guest() {
    bootstrap "$1" minbase "${guest_packages[@]}"
    echo node >"$1/etc/hostname"
    echo '127.0.0.1 localhost node' >"$1/etc/hosts"
    : >"$1/etc/resolv.conf"
    chroot "$1" useradd --create-home --shell /bin/bash alice
    chroot "$1" useradd --create-home --shell /bin/bash bob
    chroot "$1" systemctl disable ssh.service
    chroot "$1" systemctl mask getty.target timers.target e2scrub_reap.service
}

make_tools() {
    local kernel
    bootstrap "$1" extract "${tool_packages[@]}"
    # It has NVMe and ext4 built in, so it needs neither its modules nor an initrd.
    kernel=$(apt-cache depends $kernel_package | awk '/Depends:/ { print $2; exit }')
    (cd "$1" && apt-get -o APT::Sandbox::User=root download "$kernel")
    dpkg-deb --fsys-tarfile "$1/$kernel"_*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$1/vmlinuz"
    rm "$1/$kernel"_*.deb
}

# kept NAME: makes the tree by make_NAME unless it is there, and sets $NAME to it. A change to this file makes it anew.
kept() {
    local tree
    tree=$cache/$1-$(cat "${BASH_SOURCE[0]}" /etc/os-release | sha256sum | cut -c-12)
    printf -v "$1" %s "$tree"
    [ ! -d "$tree" ] || return 0
    mkdir -p $cache
    (
        flock 9
        [ ! -d "$tree" ] || exit 0
        echo "making $tree"
        need mmdebstrap
        apt-get -o DPkg::Lock::Timeout=300 update -qq
        rm -rf --one-file-system "${cache:?}/$1"-*
        trap 'tail -20 "$tree.log" >&4' EXIT
        "make_$1" "$tree.part" >"$tree.log" 2>&1
        trap - EXIT
        mv "$tree.part" "$tree"
    ) 4>&2 9>"$cache/lock"
}
