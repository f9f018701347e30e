"""The stored layout, and the Lua that reads and changes it. Redis runs each script atomically.

PREFIX:format         the layout's version
PREFIX:session:NAME   a hash of the session's keys, each holding JSON text
PREFIX:lock:NAME      the token of the lock's holder, which expires unless it is renewed
PREFIX:next:NAME      the token of the waiter that goes next, which expires unless it keeps asking

Every script gets those four keys. Each is safe to repeat, should its answer be lost.
"""

FORMAT = 1
KEY_KINDS = ("session", "lock", "next")
NEWER = "TOOLCRIB_FORMAT"
LOST = "TOOLCRIB_LOST"

_OPEN = f"""
local format, session, lock, next_up = unpack(KEYS)
local token = ARGV[1]
local version = redis.call('GET', format)
if version and version ~= '{FORMAT}' then return redis.error_reply('{NEWER} ' .. version) end
"""
# The check and the write are one step, so no pause of the holder's can come between them.
_FENCE = f"""
if token ~= '' and redis.call('GET', lock) ~= token then return redis.error_reply('{LOST} lock') end
"""

_BODIES = {
    "check": "",
    "get": "return redis.call('HGET', session, ARGV[2])",
    "keys": "return redis.call('HKEYS', session)",
    # Redis does not roll back, but refuses for lack of memory only at a script's first write.
    "put": f"""{_FENCE}
        redis.call('SET', format, '{FORMAT}', 'NX')
        for i = 2, #ARGV, 2 do
            if ARGV[i + 1] == '' then redis.call('HDEL', session, ARGV[i])
            else redis.call('HSET', session, ARGV[i], ARGV[i + 1]) end
        end
    """,
    "delete": f"{_FENCE} redis.call('UNLINK', session)",
    # Without the turn, a busy process would take the lock again before a waiting one looked.
    "acquire": """
        local holder, waiter = redis.call('GET', lock), redis.call('GET', next_up)
        local our_turn = not waiter or waiter == token
        if holder == token or (our_turn and not holder) then
            redis.call('SET', lock, token, 'PX', ARGV[2])
            if waiter == token then redis.call('DEL', next_up) end
            return 1
        end
        if our_turn then redis.call('SET', next_up, token, 'PX', ARGV[3]) end
    """,
    "renew": "return redis.call('GET', lock) == token and redis.call('PEXPIRE', lock, ARGV[2])",
    "release": "if redis.call('GET', lock) == token then redis.call('DEL', lock) end",
}
SCRIPTS = {name: _OPEN + body for name, body in _BODIES.items()}
