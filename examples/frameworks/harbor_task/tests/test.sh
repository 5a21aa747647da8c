#!/bin/bash
if grep -qx 245 /app/total.txt; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
