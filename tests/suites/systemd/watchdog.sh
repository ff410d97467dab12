# shellcheck shell=bash
# A working daemon feeds systemd's watchdog, and one that hangs is replaced.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

units=(skerry-controller skerry-agent)
for unit in "${units[@]}"; do
    same "$unit has a watchdog" 2min "$(property "$unit" WatchdogUSec)"
    install -D /dev/stdin -m 644 "/run/systemd/system/$unit.service.d/quick.conf" <<<$'[Service]\nWatchdogSec=10'
done
systemctl daemon-reload
systemctl restart "${units[@]}"
job=$(submit <<<'await hang; exit 3')
awaits "$job" hang

fed_since() {
    [ "$(property "$1" WatchdogTimestampMonotonic)" != "$2" ]
}
declare -A process
for unit in "${units[@]}"; do
    process[$unit]=$(property "$unit" MainPID)
    eventually "$unit feeds it" fed_since "$unit" "$(property "$unit" WatchdogTimestampMonotonic)"
    same "and is left running" "${process[$unit]}" "$(property "$unit" MainPID)"
done

kill -STOP "${process[@]}"
for unit in "${units[@]}"; do
    eventually "$unit is replaced when it hangs" replaced "$unit" "${process[$unit]}"
    eventually "by the watchdog" journalctl --quiet --unit="$unit" --grep='Watchdog timeout'
done
let_on "$job" hang
becomes "the job outlives both" "FAILED|3:0" "$job"

rm -r /run/systemd/system/skerry-*.service.d
systemctl daemon-reload
