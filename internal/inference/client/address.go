package client

import "github.com/memroll/memroll/internal/platform/safeurl"

// Public is [safeurl.Public].
var Public = safeurl.Public
