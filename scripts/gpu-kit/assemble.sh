#!/bin/sh
# `assemble.sh CAPABILITY MODULE` turns a module of PTX into MODULE.done, which has machine code.
set -eu
work=$(mktemp -d "$2.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

cuobjdump --extract-ptx all "$2" >/dev/null
# A compiler stamps its own version on all PTX. ptxas still refuses an instruction that it lacks.
sed 's/^\.version 9\..*/.version 9.0/' ./*.ptx >source
ptxas --gpu-name "sm_$1" --output-file cubin source
fatbinary -64 --create=module --compress-all --compress-mode=size "--image3=kind=elf,sm=$1,file=cubin"
mv module "$2.done"
