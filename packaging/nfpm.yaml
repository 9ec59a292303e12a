# The Debian package. release.sh sets the variables.
name: callsign
version: ${VERSION}
arch: ${ARCH}
section: net
priority: optional
maintainer: Callsign project <callsign@localhost>
license: Apache-2.0
description: |
  durable publish/subscribe server
  A client's name decides who may be connected, which publishes are already
  stored, and which subscriptions wait for its return.
depends: [passwd, procps, init-system-helpers]

contents:
  - {src: "${FOLDER}/callsign", dst: /usr/bin/callsign, expand: true}
  - {src: packaging/callsign.service, dst: /usr/lib/systemd/system/callsign.service, file_info: {mode: 0644}}
  - {src: packaging/callsign.yaml, dst: /etc/callsign/callsign.yaml, type: config, file_info: {mode: 0644}}
  - {src: "${STAGE}/completion.bash", dst: /usr/share/bash-completion/completions/callsign, expand: true}
  - {src: "${STAGE}/completion.zsh", dst: /usr/share/zsh/vendor-completions/_callsign, expand: true}
  - {src: "${STAGE}/completion.fish", dst: /usr/share/fish/vendor_completions.d/callsign.fish, expand: true}
  - {src: "${FOLDER}/*.md", dst: /usr/share/doc/callsign/, expand: true}
  - {src: "${FOLDER}/docs", dst: /usr/share/doc/callsign/docs, expand: true}
  - {src: "${FOLDER}/LICENSE", dst: /usr/share/doc/callsign/copyright, expand: true}
  - {src: "${FOLDER}/THIRD-PARTY-NOTICES", dst: /usr/share/doc/callsign/THIRD-PARTY-NOTICES, expand: true}

scripts:
  postinstall: packaging/debian/postinst
  preremove: packaging/debian/prerm
  postremove: packaging/debian/postrm
