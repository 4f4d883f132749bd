#!/usr/bin/env bash
# Three real llama-servers, each behind a proxy, behind real balancers with the configs in
# examples/fleet. One server is frozen for two minutes, and later killed.
#
# With KEEP set to a folder, the records stay there.
source .ci/lib.sh

need_binaries
need_python
need_llama
need_balancers
export NO_PROXY=127.0.0.1,localhost
records=${KEEP:-$SCRATCH}

declare -a servers
for replica in 1 2 3; do
    servers[replica]=$(free_port)
    spawn "$SCRATCH/llama-$replica.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 \
        --port "${servers[replica]}" --ctx-size 1024 --parallel 2 --threads 1 --offline
    wait_for_url "http://127.0.0.1:${servers[replica]}/health"
done
victim=$SPAWNED

# start_fleet NAME: starts a proxy for each server. Sets FRONT, a port for their balancer, ADMIN, the
# last one's admin port, and PORTS, a sed script that puts all of these in an example.
start_fleet() {
    local replica port
    FRONT=$(free_port)
    PORTS="s/:8080\b/:$FRONT/"
    for replica in 1 2 3; do
        port=$(free_port) ADMIN=$(free_port)
        spawn "$SCRATCH/$1-$replica.log" "$GOODPUT" proxy --listen "$port" --admin-listen "$ADMIN" \
            --upstream "http://127.0.0.1:${servers[replica]}" --records "$records/$1-$replica.jsonl"
        wait_for_url "http://127.0.0.1:$ADMIN/health"
        PORTS+=";s/:300$replica\b/:$port/;s/port 946$replica\b/port $ADMIN/"
    done
    echo "$1: the last admin port is $ADMIN"
}

declare -a fronts
# start_haproxy NAME SED_SCRIPT
start_haproxy() {
    start_fleet "$1"
    sed "$PORTS;$2" examples/fleet/haproxy.cfg >"$SCRATCH/$1.cfg"
    spawn "$SCRATCH/$1.log" "$HAPROXY" -db -f "$SCRATCH/$1.cfg"
    wait_for_url "http://127.0.0.1:$FRONT/health"
    fronts+=("$1=$FRONT")
}

# start_nginx NAME SED_SCRIPT
start_nginx() {
    start_fleet "$1"
    cat >"$SCRATCH/$1.conf" <<CONF
daemon off; master_process off; pid $1.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    $(sed "$PORTS;$2" examples/fleet/nginx.conf)
}
CONF
    spawn "$SCRATCH/$1.log" "$NGINX" -p "$SCRATCH" -c "$1.conf" -e stderr
    wait_for_url "http://127.0.0.1:$FRONT/health"
    fronts+=("$1=$FRONT")
}

start_haproxy haproxy ''
start_haproxy haproxy-health 's#/ready#/health#'
start_nginx nginx ''
start_nginx nginx-stock '/proxy_next_upstream/d'
"$PYTHON" -B .ci/slow-checks/balancers/outages.py "$victim" "$SCRATCH/haproxy.log" "${fronts[@]}"
