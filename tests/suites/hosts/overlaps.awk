# Reads the lines of hold-gpus, and prints each GPU whose holder came back after another had had it.
{
    count = split($2, gpus, ",")
    for (i = 1; i <= count; i++) {
        gpu = $1 ":" gpus[i]
        if (holder[gpu] != $3 && (gpu, $3) in has_held) print gpu, "was held by", $3, "and", holder[gpu]
        holder[gpu] = $3
        has_held[gpu, $3] = 1
    }
}
