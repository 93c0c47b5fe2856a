# shellcheck shell=bash
# Installing as users do: a git repository of today's files, and the test stage that installs from it.

readonly SNAPSHOT=$PWD/$BUILDS/snapshot.git

snapshot_git() {
    git --git-dir "$SNAPSHOT" --work-tree . -c user.name=tools/dev -c user.email= "$@"
}

# pip and Meson take only commits from a git URL, so a repository of its own gets the files as they are now.
take_snapshot() {
    rm -rf "$SNAPSHOT"
    git init --quiet --bare "$SNAPSHOT" && snapshot_git add --all &&
        snapshot_git commit --quiet --no-verify --no-gpg-sign --message snapshot
}

snapshot_url() {
    python3 -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$SNAPSHOT"
}

# install_from archive|subproject
install_from() {
    SOURCE_URL=$(snapshot_url) SUITE_BUILD=$PWD/$BUILDS/test \
        pytest "tests/install/test_$1.py" --junit-xml "$BUILDS/results/install-$1.xml" </dev/null
}

stage_install() {
    heading "Installing, and building against the installation"
    local status=0
    build test && take_snapshot || return
    prepare_rig "$BUILDS/test" || true
    # Meson's set-up and a guest's boot each use one processor, so the two run side by side.
    install_from subproject 2>&1 | {
        install_from archive || status=1
        cat && exit "$status"
    }
}
