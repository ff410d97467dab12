# shellcheck shell=bash
# A site's own folders and mail under the controller's sandbox: each works, or the log says what makes it work.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

dropins=/etc/systemd/system/skerry-controller.service.d
usual=$(<$conf)
mkdir -p $dropins

# restart_with LINE...: in addition to the usual slurm.conf.
restart_with() {
    printf '%s\n' "$usual" "$@" >$conf
    systemctl daemon-reload
    systemctl restart skerry-controller 2>/dev/null
}

logged() {
    eventually "$1" bash -c "journalctl --unit=skerry-controller | grep -qF '$2'"
}

# The agent must not be taken into the clusters that other state folders make.
systemctl stop skerry-agent
at_exit systemctl start skerry-agent
at_exit restart_with
at_exit rm -rf $dropins /usr/sbin/postdrop

! restart_with StateSaveLocation=/tmp/state || fail "it starts with its state in a private /tmp"
logged "state in the private /tmp is refused" "would be deleted at every stop"

install -d /var/spool/slurmctld
! restart_with StateSaveLocation=/var/spool/slurmctld || fail "it starts in a folder of root's"
logged "a folder of root's comes with its remedy" "install -d -o skerry /var/spool/slurmctld/skerry"
install -d -o skerry /var/spool/slurmctld/skerry
restart_with StateSaveLocation=/var/spool/slurmctld SlurmctldLogFile=/var/log/skerry/controller.log
contains "Slurm's usual folder and a log file work" "is serving" "$(</var/log/skerry/controller.log)"

install -d -o skerry /srv/state/skerry /srv/site/logs
site=(StateSaveLocation=/srv/state SlurmctldLogFile=/srv/site/logs/controller.log)
! restart_with "${site[@]}" || fail "it starts in a read-only folder"
logged "a folder outside the sandbox comes with its remedy" ReadWritePaths=/srv/state/skerry
logged "so does a log file" ReadWritePaths=/srv/site/logs
printf '[Service]\nReadWritePaths=/srv/state/skerry /srv/site/logs\n' >$dropins/site.conf
restart_with "${site[@]}"
contains "and the remedies work" "is serving" "$(</srv/site/logs/controller.log)"

# Postfix's helper is set-gid like this.
install -g mail -m 2755 /usr/bin/id /usr/sbin/postdrop
install /dev/stdin /usr/local/bin/post <<'MAIL'
#!/bin/sh
/usr/sbin/postdrop -gn >/var/log/skerry/posted-as
MAIL
restart_with
logged "blocked mail comes with its remedy" local-mail.conf
cp /usr/share/doc/skerry/examples/config/local-mail.conf $dropins
restart_with MailProg=/usr/local/bin/post
scancel "$(submit --hold --mail-type=END <<<true)"
eventually "with it, mail gains its helper's group" prints mail cat /var/log/skerry/posted-as
