{{/* The resources of one role, as JSON, with a limit on memory and room for a cache. */}}
{{- define "rootmeta.resources" }}
{{- $resources := deepCopy (.resources | default dict) }}
{{- $requests := $resources.requests | default dict }}
{{- $limits := $resources.limits | default dict }}
{{- $_ := set $limits "memory" ($limits.memory | default $requests.memory | required "set resources.requests.memory or resources.limits.memory") }}
{{- if and .cacheSize (not (hasKey $requests "ephemeral-storage")) (not (hasKey $limits "ephemeral-storage")) }}
{{- /* The units are those of --cache-size. The GiB more is for logs and temporary files. */}}
{{- $size := lower (toString .cacheSize) }}
{{- $unit := regexFind "[kmgtib]*$" $size }}
{{- $scale := get (dict "" 1 "b" 1 "k" 1024 "kib" 1024 "kb" 1e3 "m" 1048576 "mib" 1048576 "mb" 1e6 "g" 1073741824 "gib" 1073741824 "gb" 1e9 "t" 1099511627776 "tib" 1099511627776 "tb" 1e12) $unit }}
{{- $bytes := mulf (trimSuffix $unit $size | trim) (required "give cacheSize as for --cache-size, such as 8GiB" $scale) }}
{{- $_ := set $requests "ephemeral-storage" (printf "%dMi" (divf $bytes 1048576 | ceil | add 1024)) }}
{{- end }}
{{- $_ := set $resources "requests" $requests }}
{{- toJson (set $resources "limits" $limits) }}
{{- end }}
