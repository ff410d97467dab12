#!/usr/bin/env bash
# The metrics and deploy/monitoring, before promtool and a real Prometheus on loopback.
# shellcheck source=tests/suites/lib/checks.sh
. tests/suites/lib/checks.sh
need curl jq
# shellcheck source=tests/suites/lib/loopback.sh
. tests/suites/lib/loopback.sh

# Only unpacked, since installing it would start a server.
unpacked=/var/cache/skerry-tests/prometheus
if [ ! -x $unpacked/usr/bin/promtool ]; then
    download=(apt-get -o APT::Sandbox::User=root -qq download prometheus)
    (cd "$scratch" && { "${download[@]}" || { apt-get update -qq && "${download[@]}"; }; })
    mkdir -p $unpacked
    dpkg-deb --extract "$scratch"/prometheus_*.deb $unpacked
fi
PATH=$unpacked/usr/bin:$PATH
monitoring=$scratch/monitoring
cp -R deploy/monitoring "$monitoring"

promtool check rules --lint=all --lint-fatal "$monitoring/alerts.yml" >/dev/null
promtool test rules tests/suites/views/metrics/alerts.yml >/dev/null
pass "the rules fire when they should, and not otherwise"
same "every rule has a test" "" "$(comm -3 <(sed -n 's/.*- alert: //p' "$monitoring/alerts.yml" | sort -u) \
    <(sed -n 's/.*alertname: //p' tests/suites/views/metrics/alerts.yml | sort -u))"

printf 'SwitchName=a Nodes=n1\nSwitchName=b Nodes=n[2-3]\nSwitchName=top Switches=a,b\n' >"$scratch/topology.conf"
start_cluster n1 n2 <<END
DashboardAddress=127.0.0.1:0
PrivateData=jobs,nodes
TopologyPlugin=topology/tree
DefMemPerCPU=1024
Licenses=solver:2
NodeName=n[1-3] NodeAddr=127.0.0.1 Port=0 Hardware=dgx-a100
PartitionName=gpu Nodes=ALL Default=YES
END
[[ $(skerry token create --dashboard --link 2>/dev/null) =~ http://([^/]+)/ ]] || fail "there is no link"
address=${BASH_REMATCH[1]}
skerry token create --dashboard --ttl unlimited --out "$monitoring/skerry.token" >/dev/null 2>&1
skerry token create --dashboard --user nobody --out "$scratch/nobody.token" >/dev/null 2>&1

scrape() {
    curl -sSf --noproxy '*' -H "Authorization: Bearer $(<"${1:-$monitoring/skerry.token}")" "http://$address/metrics"
}

# shows LINE
shows() {
    scrape | grep -Fx "$1"
}

same "promtool accepts an idle cluster's metrics" "" "$(scrape | promtool check metrics 2>&1)"
refused "a scrape needs a token" 401 curl -sSf --noproxy '*' "http://$address/metrics"

promtool check config "$monitoring/prometheus.yml" >/dev/null
sed -i -E "s/targets: .*/targets: ['$address']/; s/scrape_interval: .*/scrape_interval: 1s/" "$monitoring/prometheus.yml"
start prometheus prometheus --config.file="$monitoring/prometheus.yml" --storage.tsdb.path="$scratch/series" \
    --web.listen-address=127.0.0.1:0
eventually "Prometheus listens" grep 'msg="Listening on"' "$scratch/prometheus.log"
server=http://$(sed -n 's/.*msg="Listening on" address=//p' "$scratch/prometheus.log")

# answers QUERY: it has a result, and that is a number.
answers() {
    # A rate needs a counter that grows between scrapes.
    scontrol ping >/dev/null
    no_proxy='*' promtool query instant -o json "$server" "$1" | jq -e 'any(.value[1] != "NaN")'
}

eventually "Prometheus scrapes with the shipped configuration" answers 'up{job="skerry"} == 1'

sbatch -Q --wait --wrap true
sbatch -Q -J '<script>"' -N2 --gpus-per-node=4 -L solver --wrap 'sleep 300'
sbatch -Q -N2 --gpus-per-node=8 --wrap true
sbatch -Q --hold --array=1-7 --wrap true
skerry health withhold n1 gpu:7 --reason 'it smokes' >/dev/null
for line in \
    'skerry_jobs{partition="gpu",state="PENDING"} 8' \
    'skerry_pending_jobs{partition="gpu",reason="JobHeldUser"} 7' \
    'skerry_gpus{type="a100",state="allocated"} 8' \
    'skerry_withheld_parts{node="n1",part="gpu",check="administrator"} 1' \
    'skerry_node_out_of_service{node="n3",state="unreachable"} 1' \
    'skerry_multi_node_jobs{tier="leaf",span="2"} 1' \
    'skerry_jobs_ended_total{state="COMPLETED"} 1'; do
    eventually "$line" shows "$line.0"
done
same "promtool accepts a busy cluster's metrics" "" "$(scrape | promtool check metrics 2>&1)"

private=$(scrape "$scratch/nobody.token")
same "promtool accepts what an ordinary user sees" "" "$(promtool check metrics <<<"$private" 2>&1)"
contains "who sees nobody else's jobs" 'skerry_jobs{partition="gpu",state="PENDING"} 0' "$private"
same "and no nodes" "" "$(grep -E 'n[1-3]"|a100' <<<"$private" || true)"

while read -r query; do
    eventually "$query" answers "$query" >/dev/null
done < <(jq -r --arg instance "$address" '.panels[].targets[]?.expr | gsub("\\$instance"; $instance)
    | gsub("\\$partition"; ".*") | gsub("\\$__rate_interval"; "5m")' "$monitoring/grafana.json")
pass "each of the dashboard's $(grep -c '"expr"' "$monitoring/grafana.json") queries has an answer"
has_passed=1
