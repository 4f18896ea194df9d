package completions

var EncodeRequest, DecodeReply, ParseReply = encodeRequest, decodeReply, parseReply
