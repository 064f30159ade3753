package rpc

// MaxQueryKeys is how many objects one request may query.
const MaxQueryKeys = 256
