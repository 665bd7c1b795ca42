package wire

import "encoding/json"

// Rewrite encodes a record that was read from stored and then changed. It keeps the
// keys that this release does not know, at any depth, unless their object was removed.
func Rewrite[T Control | Timer | Progress | BatchState | Schedule | Activity](stored []byte, changed *T) []byte {
	var known T
	if json.Unmarshal(stored, &known) != nil {
		return Marshal(changed)
	}
	return merge(stored, Marshal(&known), Marshal(changed))
}

// merge adds to changed what stored has and known, its image in this release's types, lacks.
func merge(stored, known, changed json.RawMessage) json.RawMessage {
	var all, read, written map[string]json.RawMessage
	if json.Unmarshal(stored, &all) != nil || json.Unmarshal(known, &read) != nil || json.Unmarshal(changed, &written) != nil || written == nil {
		return changed
	}
	for key, value := range all {
		switch wasRead, isWritten := read[key] != nil, written[key] != nil; {
		case wasRead && isWritten:
			written[key] = merge(value, read[key], written[key])
		case !wasRead && !isWritten:
			written[key] = value
		}
	}
	// Each part came from a decoder or an encoder.
	merged, _ := json.Marshal(written)
	return merged
}
