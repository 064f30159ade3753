#!/usr/bin/env bash
# Rows and routes with nothing but curl:
#
#   rootmeta standalone --api 127.0.0.1:7602 &
#   rootmeta create fruit
#   examples/http/rows.sh http://127.0.0.1:7602
set -euo pipefail
api=$1

curl -fsS -X PUT "$api/v1/row?table=fruit&key=pear" -d '{"columns": {"colour": "green"}}'
curl -fsS "$api/v1/row?table=fruit&key=pear"
curl -fsS "$api/v1/locate?table=fruit&key=pear"
# The row exists, so this is a conflict.
curl -sS -X PUT "$api/v1/row?table=fruit&key=pear&if_version=0" -d '{"columns": {"colour": "red"}}'
curl -fsS -X DELETE "$api/v1/row?table=fruit&key=pear"
