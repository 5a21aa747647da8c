#!/bin/bash
jq -s add sales.txt >total.txt
