package lib

import "app/types/lib/internal/hidden"

type Item = hidden.Item
