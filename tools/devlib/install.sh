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

stage_install() {
    heading "Installing, and building against the installation"
    build test && take_snapshot || return
    prepare_rig "$BUILDS/test" || true
    SOURCE_URL=$(snapshot_url) SUITE_BUILD=$PWD/$BUILDS/test \
        pytest tests/install --junit-xml "$BUILDS/results/install.xml" </dev/null
}
