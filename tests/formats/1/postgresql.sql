SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.settlement_agents (
    id text NOT NULL COLLATE pg_catalog."C",
    stamp bigint NOT NULL,
    due_at double precision,
    name text,
    snapshot text
);
CREATE TABLE public.settlement_bodies (
    invocation text NOT NULL COLLATE pg_catalog."C",
    slot text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
ALTER TABLE ONLY public.settlement_bodies ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE public.settlement_events (
    stream text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    topic text NOT NULL,
    state text NOT NULL,
    checksum bigint NOT NULL,
    name text COLLATE pg_catalog."C",
    turn text COLLATE pg_catalog."C",
    work_item text COLLATE pg_catalog."C"
);
CREATE TABLE public.settlement_invocations (
    id text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    opened_at double precision NOT NULL,
    expires_at double precision,
    queue text COLLATE pg_catalog."C",
    parent text COLLATE pg_catalog."C",
    snapshot text NOT NULL
);
CREATE TABLE public.settlement_leases (
    id text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL,
    seconds double precision NOT NULL,
    until double precision NOT NULL,
    suspected_at double precision
);
CREATE TABLE public.settlement_meta (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
INSERT INTO public.settlement_agents VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 3982860200366389601, NULL, 'former', '["former",9,1,true,false,false,1,null,null,false,false,0,0.0,1799081641.454212,0,[1,0,0,0,1,0,0],1799081671.453251]');
INSERT INTO public.settlement_agents VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 682160707927800369, NULL, 'expert', '["expert",6,0,false,false,true,1,null,null,false,false,0,0.0,1799081641.423995,4,[0,0,0,0,0,0,0],1799081671.404089]');
INSERT INTO public.settlement_agents VALUES ('agt_c761d14dcff220a92c4c2992aa69df2f', 1053099222190978616, NULL, 'crashed', '["crashed",1,0,false,false,true,1,["trn_a1cfbae9a09c659e8",30.0,"conversation",null,[],null,null,0,false],null,false,false,0,0.0,0.0,0,[2,1,0,1,0,0,0],1799081671.463486]');
INSERT INTO public.settlement_agents VALUES ('agt_3dc62328724a03aff8039a3c9c427b08', 789940022857297527, -1, 'chat', '["chat",0,0,false,false,false,0,null,null,false,false,0,0.0,0.0,0,[9,1,5,0,3,0,0],0.0]');
INSERT INTO public.settlement_agents VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 1820585163463416611, NULL, 'sleeper', '["sleeper",9,0,false,false,true,3,null,[8,"trn_a1cfbae9a09c659e6","any",1,null,null,[]],false,false,0,0.0,1799081641.445049,0,[3,1,0,0,2,1,0],1799081671.4423]');
INSERT INTO public.settlement_agents VALUES ('agt_ef6af54fc8e99a3d7dd8858ddaa60763', 2973569054975868338, -1, 'boss', '["boss",0,0,false,false,false,0,null,null,false,false,0,0.0,0.0,0,[3,0,3,0,0,0,0],0.0]');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 'input', '\x746e61c3af7665200020eda080');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 'input', '\x62ff00');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 'input', '\x6a7b225f747970655f223a5b313630363933383034343235383939303237353534313936323039323334313136323630323532323230323939333738323739323833353330313337362c312e352c6e756c6c2c747275655d2c225f646174615f223a7b226e6573746564223a22c3a9227d7d');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 'value', '\x746e61c3af7665200020eda080');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 'value', '\x62ff00');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 'value', '\x6a7b225f747970655f223a5b313630363933383034343235383939303237353534313936323039323334313136323630323532323230323939333738323739323833353330313337362c312e352c6e756c6c2c747275655d2c225f646174615f223a7b226e6573746564223a22c3a9227d7d');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 'error', '\x6a7b2274797065223a2256616c75654572726f72222c226d657373616765223a226e6f206c75636b222c2274726163656261636b223a2256616c75654572726f723a206e6f206c75636b5c6e227d');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 'input', '\x747175657374696f6e');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 'value', '\x74616e73776572');
INSERT INTO public.settlement_bodies VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 'evidence:85aa319d681903c90f6c8b154bbceb7a', '\x74746f6f206c617465');
INSERT INTO public.settlement_bodies VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 'progress', '\x7468616c6620776179');
INSERT INTO public.settlement_bodies VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 'value', '\x747365636f6e642074696d65206c75636b79');
INSERT INTO public.settlement_bodies VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 'input', '\x6a7b2261726776223a5b227368222c222d63222c226563686f20737461727465643b20736c656570203630225d2c22637764223a6e756c6c7d');
INSERT INTO public.settlement_bodies VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 'output:000000000000', '\x62737461727465640a');
INSERT INTO public.settlement_bodies VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 'value', '\x6a31');
INSERT INTO public.settlement_bodies VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 'input', '\x747768793f');
INSERT INTO public.settlement_bodies VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 'value', '\x7462656361757365');
INSERT INTO public.settlement_bodies VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 'value', '\x74756e77616e746564');
INSERT INTO public.settlement_bodies VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 'value', '\x74696e20646f756274');
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 1, 'Opened', '{"at":1799081639.745784,"agent":"chat","generation":0,"key":"text","kind":"subagent","position":1,"silence":86400.0,"target":"echo","input":["b1c5f9e708c36560b0ad2ae710769361",12]}', 1231822689, 'text', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 1, 'Opened', '{"at":1799081639.745784,"agent":"chat","generation":0,"key":"bytes","kind":"subagent","position":2,"silence":86400.0,"target":"echo","input":["87eb8df4f791e65c63a5b4c9bea8f06b",2]}', 2136086907, 'bytes', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 1, 'Opened', '{"at":1799081639.745784,"agent":"chat","generation":0,"key":"data","kind":"subagent","position":3,"silence":86400.0,"target":"echo","input":["f04d34851a15539b9cf4ffffcb7d1aae",113]}', 3264562109, 'data', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 1, 'Opened', '{"at":1799081639.745784,"agent":"chat","generation":0,"key":"nothing","kind":"subagent","position":4,"silence":86400.0,"target":"echo"}', 639358192, 'nothing', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 2, 'ResultProduced', '{"at":1799081639.757791,"outcome":"succeeded"}', 3406226611, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 3, 'Persisted', '{"at":1799081639.757791,"value":["b1c5f9e708c36560b0ad2ae710769361",12]}', 3993018796, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 4, 'OfflineQueued', '{"at":1799081639.757791,"position":1}', 2103155267, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 2, 'ResultProduced', '{"at":1799081639.760522,"outcome":"succeeded"}', 1708313352, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 3, 'Persisted', '{"at":1799081639.760522,"value":["87eb8df4f791e65c63a5b4c9bea8f06b",2]}', 2812475197, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 4, 'OfflineQueued', '{"at":1799081639.760522,"position":2}', 1691812042, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 2, 'ResultProduced', '{"at":1799081639.765998,"outcome":"succeeded"}', 466601877, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 3, 'Persisted', '{"at":1799081639.765998,"value":["f04d34851a15539b9cf4ffffcb7d1aae",113]}', 3690927092, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 4, 'OfflineQueued', '{"at":1799081639.765998,"position":3}', 1082079061, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 2, 'ResultProduced', '{"at":1799081639.766771,"outcome":"succeeded"}', 1596241470, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 3, 'Persisted', '{"at":1799081639.766771}', 2630383135, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 4, 'OfflineQueued', '{"at":1799081639.766771,"position":4}', 3537743843, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 1, 'Opened', '{"at":1799081639.767863,"agent":"chat","generation":0,"key":"error","kind":"subagent","position":5,"silence":86400.0}', 2925623150, 'error', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 2, 'ResultProduced', '{"at":1799081639.769063,"outcome":"failed"}', 1107818111, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 3, 'Persisted', '{"at":1799081639.769063,"error":["1444493523d4ef9d079c2d739a6877c4",77]}', 2790742327, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 4, 'OfflineQueued', '{"at":1799081639.769063,"position":5}', 1541718694, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 1, 'Opened', '{"at":1799081639.769789,"agent":"chat","generation":0,"key":"delivered","kind":"subagent","position":6,"silence":86400.0,"input":["0aaa3e70f0960c3b4336dee1c6ab51a8",8]}', 1649657043, 'delivered', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 2, 'ResultProduced', '{"at":1799081639.773414,"outcome":"succeeded"}', 3169742937, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 3, 'Persisted', '{"at":1799081639.773414,"value":["dfa3d8f30cf03e5b208cd3a448319ac3",6]}', 88567228, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 4, 'OfflineQueued', '{"at":1799081639.773414,"position":6}', 1581481655, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 5, 'DuplicateSuppressed', '{"at":1799081639.774088,"command":"publish"}', 1802382930, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 6, 'EvidenceKept', '{"at":1799081639.774928,"outcome":"succeeded","value":["85aa319d681903c90f6c8b154bbceb7a",8]}', 930333501, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 7, 'CallerAdmitted', '{"at":1799081639.775965,"message_id":"m1"}', 99654743, 'm1', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 8, 'Settled', '{"at":1799081639.775965,"disposition":"delivered","message_id":"m1"}', 2886223148, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 9, 'NextRunOpened', '{"at":1799081639.78229,"invocation":"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20","run":2}', 4220826370, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 1, 'Opened', '{"at":1799081639.78229,"agent":"chat","generation":0,"key":"rerun","kind":"subagent","position":7,"silence":86400.0,"task_id":"inv_3dc62313feb42e214e9f57ddbcc781111e5e0c","run":2}', 2811440650, 'rerun', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6239270fdaabc21d985a2714fab0e896e00', 1, 'Opened', '{"at":1799081639.784565,"agent":"chat","generation":0,"key":"child","kind":"subagent","position":8,"silence":null,"parent":"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20"}', 2324571748, 'child', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 2, 'ChildOpened', '{"at":1799081639.784565,"child":"inv_3dc6239270fdaabc21d985a2714fab0e896e00"}', 534217641, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 3, 'ResultProduced', '{"at":1799081639.785396,"outcome":"cancelled","reason":"cancelled by its caller"}', 1973001992, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 4, 'Persisted', '{"at":1799081639.785396}', 552068379, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 5, 'OfflineQueued', '{"at":1799081639.785396,"position":7}', 957452745, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 6, 'Settled', '{"at":1799081639.786047,"disposition":"dismissed"}', 2229888485, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 1, 'Opened', '{"at":1799081639.789431,"agent":"chat","generation":0,"key":"erased","kind":"subagent","position":9,"silence":86400.0}', 1655257798, 'erased', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 2, 'ResultProduced', '{"at":1799081639.790054,"outcome":"succeeded"}', 2117818465, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 3, 'Persisted', '{"at":1799081639.790054,"value":["94e2143bf733edc44dced472c0c2658c",6]}', 3315632739, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 4, 'OfflineQueued', '{"at":1799081639.790054,"position":8}', 3944585076, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 5, 'Settled', '{"at":1799081639.790743,"disposition":"dismissed"}', 1613706362, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 6, 'BodiesErased', '{"at":1799081639.791318}', 1821012357, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 1, 'Opened', '{"at":1799081639.798076,"agent":"boss","generation":0,"key":"retried","kind":"subagent","position":1,"silence":86400.0,"max_attempts":2}', 2568178186, 'retried', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 2, 'AttemptStarted', '{"at":1799081639.79938,"attempt":"att_a1cfbae9a09c659e1","lease":30.0}', 2919137401, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 3, 'ProgressNoted', '{"at":1799081639.806581,"note":["a17f8d5f7c360e2e91a4aea2dcfa91b1",8]}', 2264574091, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 4, 'AttemptAbandoned', '{"at":1799081639.807509,"reason":"its producer was shut down"}', 2901821509, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 5, 'AttemptStarted', '{"at":1799081639.813538,"attempt":"att_a1cfbae9a09c659e2","lease":30.0}', 3033218846, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 6, 'ResultProduced', '{"at":1799081639.8147,"outcome":"succeeded"}', 1773936099, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 7, 'Persisted', '{"at":1799081639.8147,"value":["d95fd227eae79b9d68d263ea5d6248aa",17]}', 503716916, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 8, 'OfflineQueued', '{"at":1799081639.8147,"position":1}', 2321598595, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 1, 'Opened', '{"at":1799081639.817115,"agent":"boss","generation":0,"key":"bodiless","kind":"subagent","position":2,"silence":0.5}', 751088581, 'bodiless', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 2, 'ResultProduced', '{"at":1799081639.821922,"outcome":"succeeded"}', 2912579439, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 3, 'ResultLost', '{"at":1799081640.340451,"reason":"the result was announced as succeeded, but no body followed: no sign of life for 0.5 s"}', 790353359, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 4, 'Persisted', '{"at":1799081640.340451}', 2081853700, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 5, 'OfflineQueued', '{"at":1799081640.340451,"position":2}', 1592069540, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 1, 'Opened', '{"at":1799081640.346579,"agent":"boss","generation":0,"key":"command","kind":"command","position":3,"silence":86400.0,"target":"sh","input":["e1f0a489bf40d67b3b6fa622aee1c82f",56]}', 101524367, 'command', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 2, 'AttemptStarted', '{"at":1799081641.258407,"attempt":"att_e38a8353c04a5ed91","lease":30.0}', 4041402948, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 3, 'OutputNoted', '{"at":1799081641.349069,"offset":0,"chunk":["53a363eba09ff07d00884b69376cbda3",8]}', 2749301164, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 4, 'ResultProduced', '{"at":1799081641.368372,"outcome":"cancelled","reason":"cancelled by its caller"}', 2924989369, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 5, 'Persisted', '{"at":1799081641.368372}', 4139236421, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 6, 'OfflineQueued', '{"at":1799081641.368372,"position":3}', 554840367, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 1, 'TurnStarted', '{"at":1799081641.372655,"agent":"sleeper","turn":"trn_a1cfbae9a09c659e3","lease":30.0,"binding":"work_item","activity":0,"work_item":"report"}', 4087766395, NULL, 'trn_a1cfbae9a09c659e3', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 1, 'Opened', '{"at":1799081641.380243,"agent":"sleeper","generation":0,"key":"inline","kind":"subagent","position":1,"silence":86400.0,"turn":"trn_a1cfbae9a09c659e3","work_item":"report"}', 1179568648, 'inline', 'trn_a1cfbae9a09c659e3', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 2, 'ResultProduced', '{"at":1799081641.381928,"outcome":"succeeded"}', 1129996797, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 3, 'Persisted', '{"at":1799081641.381928,"value":["08243666f926aa4e5b884b8ef1fc3b93",1]}', 2382120711, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 4, 'InlineQueued', '{"at":1799081641.381928,"position":1}', 284729260, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 1, 'Opened', '{"at":1799081641.385537,"agent":"sleeper","generation":0,"key":"call","kind":"agent","position":2,"silence":86400.0,"target":"expert","input":["336d8ecb1c7b0dace71048e6c7bb4f7b",4],"turn":"trn_a1cfbae9a09c659e3","work_item":"report"}', 4211986265, 'call', 'trn_a1cfbae9a09c659e3', 'report');
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 2, 'Parked', '{"at":1799081641.395836,"agent":"sleeper","turn":"trn_a1cfbae9a09c659e3","tasks":["inv_1b433fcbdece4000303ea5aa2deb5cf6447949"],"mode":"any","unsettled":1,"work_item":"report"}', 61720414, NULL, 'trn_a1cfbae9a09c659e3', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 2, 'Awaited', '{"at":1799081641.395836,"park":2}', 3163131161, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 3, 'TurnEnded', '{"at":1799081641.403292,"agent":"sleeper","turn":"trn_a1cfbae9a09c659e3"}', 1115017517, NULL, 'trn_a1cfbae9a09c659e3', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 1, 'TurnStarted', '{"at":1799081641.404089,"agent":"expert","turn":"trn_a1cfbae9a09c659e4","lease":30.0,"binding":"conversation","activity":0,"serving":["inv_1b433fcbdece4000303ea5aa2deb5cf6447949"]}', 3317469473, NULL, 'trn_a1cfbae9a09c659e4', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 3, 'CallServed', '{"at":1799081641.404089,"turn":"trn_a1cfbae9a09c659e4"}', 3539809068, NULL, 'trn_a1cfbae9a09c659e4', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 2, 'CallTaken', '{"at":1799081641.404089,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 3420594788, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 4, 'CallReserved', '{"at":1799081641.412685,"message_id":"unwritten","turn":"trn_a1cfbae9a09c659e4"}', 1505010004, 'unwritten', 'trn_a1cfbae9a09c659e4', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 3, 'CallTaken', '{"at":1799081641.412685,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 863819045, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 5, 'CallReleased', '{"at":1799081641.418347,"message_id":"unwritten"}', 3254598292, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 6, 'CallAccepted', '{"at":1799081641.42091,"message_id":"m1","turn":"trn_a1cfbae9a09c659e4"}', 2241710247, 'm1', 'trn_a1cfbae9a09c659e4', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 4, 'CallTaken', '{"at":1799081641.42091,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 367466626, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 5, 'CallTaken', '{"at":1799081641.422319,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949","answered":true}', 4191928362, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 7, 'ResultProduced', '{"at":1799081641.422319,"outcome":"succeeded"}', 1020622249, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 8, 'Persisted', '{"at":1799081641.422319,"value":["01029531e5fb21e29fd008adb4352b1f",7]}', 1031894707, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 9, 'LateQueued', '{"at":1799081641.422319,"position":2}', 275712985, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 6, 'TurnEnded', '{"at":1799081641.423995,"agent":"expert","turn":"trn_a1cfbae9a09c659e4"}', 1939657713, NULL, 'trn_a1cfbae9a09c659e4', NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 4, 'TurnStarted', '{"at":1799081641.426072,"agent":"sleeper","turn":"trn_a1cfbae9a09c659e5","lease":30.0,"binding":"work_item","activity":2,"work_item":"report","woken_for":"wait_met","ends_park":2}', 3988653049, NULL, 'trn_a1cfbae9a09c659e5', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 5, 'CallerAdmitted', '{"at":1799081641.429631,"message_id":"unwritten","turn":"trn_a1cfbae9a09c659e5"}', 319023947, 'unwritten', 'trn_a1cfbae9a09c659e5', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 10, 'CallerAdmitted', '{"at":1799081641.429631,"message_id":"unwritten","turn":"trn_a1cfbae9a09c659e5"}', 4012164744, 'unwritten', 'trn_a1cfbae9a09c659e5', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 6, 'AdmissionReleased', '{"at":1799081641.432496,"message_id":"unwritten"}', 1223270703, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 11, 'AdmissionReleased', '{"at":1799081641.432496,"message_id":"unwritten"}', 1836878382, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 7, 'CallerAdmitted', '{"at":1799081641.436374,"message_id":"m1","turn":"trn_a1cfbae9a09c659e5"}', 569225179, 'm1', 'trn_a1cfbae9a09c659e5', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 8, 'Settled', '{"at":1799081641.436374,"disposition":"delivered","message_id":"m1"}', 21229016, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 12, 'CallerAdmitted', '{"at":1799081641.436374,"message_id":"m1","turn":"trn_a1cfbae9a09c659e5"}', 2242066622, 'm1', 'trn_a1cfbae9a09c659e5', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 13, 'Settled', '{"at":1799081641.436374,"disposition":"delivered","message_id":"m1"}', 2550642367, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 5, 'Unparked', '{"at":1799081641.439707,"agent":"sleeper"}', 3977229198, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 6, 'TurnEnded', '{"at":1799081641.439707,"agent":"sleeper","turn":"trn_a1cfbae9a09c659e5"}', 2428083784, NULL, 'trn_a1cfbae9a09c659e5', NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 7, 'TurnStarted', '{"at":1799081641.4423,"agent":"sleeper","turn":"trn_a1cfbae9a09c659e6","lease":30.0,"binding":"conversation","activity":4}', 2945974338, NULL, 'trn_a1cfbae9a09c659e6', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 1, 'Opened', '{"at":1799081641.442738,"agent":"sleeper","generation":0,"key":"awaited","kind":"subagent","position":3,"silence":null,"turn":"trn_a1cfbae9a09c659e6"}', 3512674478, 'awaited', 'trn_a1cfbae9a09c659e6', NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 8, 'Parked', '{"at":1799081641.44332,"agent":"sleeper","turn":"trn_a1cfbae9a09c659e6","tasks":["inv_1b433f9788754c5b2d36f3037d4ed1abc7db19"],"mode":"any","unsettled":1}', 3455614897, NULL, 'trn_a1cfbae9a09c659e6', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 2, 'Awaited', '{"at":1799081641.44332,"park":8}', 4202723014, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 9, 'TurnEnded', '{"at":1799081641.445049,"agent":"sleeper","turn":"trn_a1cfbae9a09c659e6"}', 4037697537, NULL, 'trn_a1cfbae9a09c659e6', NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 1, 'Opened', '{"at":1799081641.445772,"agent":"former","generation":0,"key":"orphan","kind":"subagent","position":1,"silence":86400.0,"work_item":"item"}', 2631797670, 'orphan', NULL, 'item');
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 1, 'Woken', '{"at":1799081641.44875,"agent":"former"}', 1485665943, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 2, 'Paused', '{"at":1799081641.449902,"agent":"former"}', 3682772405, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 3, 'Resumed', '{"at":1799081641.45035,"agent":"former"}', 820489918, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 4, 'TurnStarted', '{"at":1799081641.453251,"agent":"former","turn":"trn_a1cfbae9a09c659e7","lease":30.0,"binding":"conversation","activity":1}', 482834706, NULL, 'trn_a1cfbae9a09c659e7', NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 5, 'TurnEnded', '{"at":1799081641.454212,"agent":"former","turn":"trn_a1cfbae9a09c659e7"}', 1205244429, NULL, 'trn_a1cfbae9a09c659e7', NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 6, 'Unloaded', '{"at":1799081641.454945,"agent":"former"}', 1978461260, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 7, 'WorkItemClosed', '{"at":1799081641.455289,"agent":"former","work_item":"item"}', 891634147, NULL, NULL, 'item');
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 2, 'Orphaned', '{"at":1799081641.455289,"disposition":"work_item_closed"}', 2955209245, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 3, 'ResultProduced', '{"at":1799081641.458425,"outcome":"succeeded"}', 1956592231, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 4, 'Persisted', '{"at":1799081641.458425,"value":["6a39618aaed9bbcbf0d9a21237f000b4",8]}', 4025589780, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 5, 'OfflineQueued', '{"at":1799081641.458425,"position":1}', 3346906325, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 6, 'Settled', '{"at":1799081641.458425,"disposition":"work_item_closed"}', 3011659069, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 8, 'Reset', '{"at":1799081641.459708,"agent":"former"}', 253560706, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 9, 'Closed', '{"at":1799081641.462782,"agent":"former"}', 2990478710, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_c761d14dcff220a92c4c2992aa69df2f', 1, 'TurnStarted', '{"at":1799081641.463486,"agent":"crashed","turn":"trn_a1cfbae9a09c659e8","lease":30.0,"binding":"conversation","activity":0}', 1354318151, NULL, 'trn_a1cfbae9a09c659e8', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 1, 'Opened', '{"at":1799081641.464044,"agent":"crashed","generation":0,"key":"reserved","kind":"subagent","position":1,"silence":86400.0,"turn":"trn_a1cfbae9a09c659e8"}', 2102352112, 'reserved', 'trn_a1cfbae9a09c659e8', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 2, 'ResultProduced', '{"at":1799081641.46462,"outcome":"succeeded"}', 3680100423, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 3, 'Persisted', '{"at":1799081641.46462,"value":["6431ced32f49195a7a34394d92153ae3",8]}', 2119700417, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 4, 'InlineQueued', '{"at":1799081641.46462,"position":1}', 647103278, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 5, 'CallerAdmitted', '{"at":1799081641.466304,"message_id":"m1","turn":"trn_a1cfbae9a09c659e8"}', 1232043320, 'm1', 'trn_a1cfbae9a09c659e8', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 1, 'Opened', '{"at":1799081641.468134,"agent":"crashed","generation":0,"key":"held","kind":"subagent","position":2,"silence":null,"turn":"trn_a1cfbae9a09c659e8"}', 1248222966, 'held', 'trn_a1cfbae9a09c659e8', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 2, 'AttemptStarted', '{"at":1799081641.47026,"attempt":"att_a1cfbae9a09c659e9","lease":30.0}', 1912481054, NULL, NULL, NULL);
INSERT INTO public.settlement_invocations VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 1, 1799081639.745784, NULL, NULL, NULL, '["inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c","chat",4,"queued",0,"text","subagent","echo",["b1c5f9e708c36560b0ad2ae710769361",12],null,null,1799081639.745784,1,null,null,1,null,1,null,false,null,86400.0,1799081639.757791,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081639.757791,["b1c5f9e708c36560b0ad2ae710769361",12],null,null,false,null,"offline",1,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 2, 1799081639.745784, NULL, NULL, NULL, '["inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9","chat",4,"queued",0,"bytes","subagent","echo",["87eb8df4f791e65c63a5b4c9bea8f06b",2],null,null,1799081639.745784,2,null,null,1,null,1,null,false,null,86400.0,1799081639.760522,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081639.760522,["87eb8df4f791e65c63a5b4c9bea8f06b",2],null,null,false,null,"offline",2,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 3, 1799081639.745784, NULL, NULL, NULL, '["inv_3dc623faea20bfe20aaba486c4945839bcb7cc","chat",4,"queued",0,"data","subagent","echo",["f04d34851a15539b9cf4ffffcb7d1aae",113],null,null,1799081639.745784,3,null,null,1,null,1,null,false,null,86400.0,1799081639.765998,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081639.765998,["f04d34851a15539b9cf4ffffcb7d1aae",113],null,null,false,null,"offline",3,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 4, 1799081639.745784, NULL, NULL, NULL, '["inv_3dc623f31715210c1e080fa569e557e8fa725a","chat",4,"queued",0,"nothing","subagent","echo",null,null,null,1799081639.745784,4,null,null,1,null,1,null,false,null,86400.0,1799081639.766771,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081639.766771,null,null,null,false,null,"offline",4,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 5, 1799081639.767863, NULL, NULL, NULL, '["inv_3dc623e3885190842e2f63532f9df39a7aaf74","chat",4,"queued",0,"error","subagent",null,null,null,null,1799081639.767863,5,null,null,1,null,1,null,false,null,86400.0,1799081639.769063,1,0,null,0.0,null,0,"queued",null,null,"failed",null,1799081639.769063,null,["1444493523d4ef9d079c2d739a6877c4",77],null,false,null,"offline",5,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 6, 1799081639.769789, NULL, NULL, NULL, '["inv_3dc62313feb42e214e9f57ddbcc781111e5e0c","chat",9,"settled",0,"delivered","subagent",null,["0aaa3e70f0960c3b4336dee1c6ab51a8",8],null,null,1799081639.769789,6,null,null,1,"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20",2,null,false,null,86400.0,1799081639.773414,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081639.773414,["dfa3d8f30cf03e5b208cd3a448319ac3",6],null,["succeeded",["85aa319d681903c90f6c8b154bbceb7a",8]],false,null,"offline",6,"m1",false,null,"delivered",1799081639.775965,1]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc6239270fdaabc21d985a2714fab0e896e00', 'agt_3dc62328724a03aff8039a3c9c427b08', 'pending', 8, 1799081639.784565, NULL, NULL, 'inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', '["inv_3dc6239270fdaabc21d985a2714fab0e896e00","chat",1,"pending",0,"child","subagent",null,null,null,null,1799081639.784565,8,null,null,1,null,1,"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20",false,null,null,1799081639.784565,1,0,null,0.0,null,0,"queued",null,null,null,null,null,null,null,null,false,null,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 7, 1799081639.78229, NULL, NULL, NULL, '["inv_3dc623dd09d984b1a52bf4e30f0b2259808c20","chat",6,"settled",0,"rerun","subagent",null,null,null,null,1799081639.78229,7,null,"inv_3dc62313feb42e214e9f57ddbcc781111e5e0c",2,null,1,null,true,null,86400.0,1799081639.785396,1,0,null,0.0,null,0,"queued",null,null,"cancelled","cancelled by its caller",1799081639.785396,null,null,null,false,null,"offline",7,null,false,null,"dismissed",1799081639.786047,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 8, 1799081639.789431, NULL, NULL, NULL, '["inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d","chat",6,"settled",0,"erased","subagent",null,null,null,null,1799081639.789431,9,null,null,1,null,1,null,false,null,86400.0,1799081639.790054,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081639.790054,["94e2143bf733edc44dced472c0c2658c",6],null,null,true,null,"offline",8,null,false,null,"dismissed",1799081639.790743,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 1, 1799081639.798076, NULL, NULL, NULL, '["inv_ef6af5322d0a53eee1322fc3db044eee404b57","boss",8,"queued",0,"retried","subagent",null,null,null,null,1799081639.798076,1,null,null,1,null,1,null,false,null,86400.0,1799081639.8147,2,2,null,30.0,["a17f8d5f7c360e2e91a4aea2dcfa91b1",8],0,"queued",null,null,"succeeded",null,1799081639.8147,["d95fd227eae79b9d68d263ea5d6248aa",17],null,null,false,null,"offline",1,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 2, 1799081639.817115, NULL, NULL, NULL, '["inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7","boss",5,"queued",0,"bodiless","subagent",null,null,null,null,1799081639.817115,2,null,null,1,null,1,null,false,null,0.5,1799081639.821922,1,0,null,0.0,null,0,"queued",null,null,"lost","the result was announced as succeeded, but no body followed: no sign of life for 0.5 s",1799081640.340451,null,null,null,false,null,"offline",2,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 3, 1799081640.346579, NULL, NULL, NULL, '["inv_ef6af52f2870cb672d7247dd07d860ed3fb993","boss",6,"queued",0,"command","command","sh",["e1f0a489bf40d67b3b6fa622aee1c82f",56],null,null,1799081640.346579,3,null,null,1,null,1,null,false,null,86400.0,1799081641.368372,1,1,null,30.0,null,8,"queued",null,null,"cancelled","cancelled by its caller",1799081641.368372,null,null,null,false,null,"offline",3,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'settled', 1, 1799081641.380243, NULL, NULL, NULL, '["inv_1b433f575a0ac3251477206bd43557bdc90ea5","sleeper",8,"settled",0,"inline","subagent",null,null,"trn_a1cfbae9a09c659e3","report",1799081641.380243,1,null,null,1,null,1,null,false,null,86400.0,1799081641.381928,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081641.381928,["08243666f926aa4e5b884b8ef1fc3b93",1],null,null,false,null,"inline",1,"m1",false,null,"delivered",1799081641.436374,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 'agt_dca5db544f061549b681906ec78d8ec0', 'settled', 1, 1799081641.445772, NULL, NULL, NULL, '["inv_dca5db45fee45032c0102798aa77c41e331659","former",6,"settled",0,"orphan","subagent",null,null,null,"item",1799081641.445772,1,null,null,1,null,1,null,false,null,86400.0,1799081641.458425,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081641.458425,["6a39618aaed9bbcbf0d9a21237f000b4",8],null,null,false,null,"offline",1,null,false,"work_item_closed","work_item_closed",1799081641.458425,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'settled', 2, 1799081641.385537, NULL, NULL, NULL, '["inv_1b433fcbdece4000303ea5aa2deb5cf6447949","sleeper",13,"settled",0,"call","agent","expert",["336d8ecb1c7b0dace71048e6c7bb4f7b",4],"trn_a1cfbae9a09c659e3","report",1799081641.385537,2,null,null,1,null,1,null,false,null,86400.0,1799081641.422319,1,0,null,0.0,null,0,"settled","m1","trn_a1cfbae9a09c659e4","succeeded",null,1799081641.422319,["01029531e5fb21e29fd008adb4352b1f",7],null,null,false,2,"late",2,"m1",false,null,"delivered",1799081641.436374,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'pending', 3, 1799081641.442738, NULL, NULL, NULL, '["inv_1b433f9788754c5b2d36f3037d4ed1abc7db19","sleeper",2,"pending",0,"awaited","subagent",null,null,"trn_a1cfbae9a09c659e6",null,1799081641.442738,3,null,null,1,null,1,null,false,null,null,1799081641.442738,1,0,null,0.0,null,0,"queued",null,null,null,null,null,null,null,null,false,8,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 'agt_c761d14dcff220a92c4c2992aa69df2f', 'admitted', 1, 1799081641.464044, NULL, NULL, NULL, '["inv_c761d17b744edaddf2226444cc5816715fc657","crashed",5,"admitted",0,"reserved","subagent",null,null,"trn_a1cfbae9a09c659e8",null,1799081641.464044,1,null,null,1,null,1,null,false,null,86400.0,1799081641.46462,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1799081641.46462,["6431ced32f49195a7a34394d92153ae3",8],null,null,false,null,"inline",1,"m1",false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 'agt_c761d14dcff220a92c4c2992aa69df2f', 'pending', 2, 1799081641.468134, NULL, NULL, NULL, '["inv_c761d107b05f7f9f777773a6af066194d4b1f4","crashed",2,"pending",0,"held","subagent",null,null,"trn_a1cfbae9a09c659e8",null,1799081641.468134,2,null,null,1,null,1,null,false,null,null,1799081641.468134,1,1,"att_a1cfbae9a09c659e9",30.0,null,0,"queued",null,null,null,null,null,null,null,null,false,null,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_leases VALUES ('trn_a1cfbae9a09c659e8', 'agt_c761d14dcff220a92c4c2992aa69df2f', 30, 1799081671.463486, NULL);
INSERT INTO public.settlement_leases VALUES ('att_a1cfbae9a09c659e9', 'inv_c761d107b05f7f9f777773a6af066194d4b1f4', 30, 1799081671.47026, NULL);
INSERT INTO public.settlement_meta VALUES ('ledger', '2dc764d14f5d4b14873fe6371fa87c78');
INSERT INTO public.settlement_meta VALUES ('format', '1');
ALTER TABLE ONLY public.settlement_agents
    ADD CONSTRAINT settlement_agents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.settlement_bodies
    ADD CONSTRAINT settlement_bodies_pkey PRIMARY KEY (invocation, slot);
ALTER TABLE ONLY public.settlement_events
    ADD CONSTRAINT settlement_events_pkey PRIMARY KEY (stream, version);
ALTER TABLE ONLY public.settlement_invocations
    ADD CONSTRAINT settlement_invocations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.settlement_leases
    ADD CONSTRAINT settlement_leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.settlement_meta
    ADD CONSTRAINT settlement_meta_pkey PRIMARY KEY (name);
CREATE INDEX settlement_agents_due ON public.settlement_agents USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX settlement_events_name ON public.settlement_events USING btree (name) WHERE (name IS NOT NULL);
CREATE INDEX settlement_events_turn ON public.settlement_events USING btree (turn) WHERE (turn IS NOT NULL);
CREATE INDEX settlement_events_work_item ON public.settlement_events USING btree (work_item) WHERE (work_item IS NOT NULL);
CREATE INDEX settlement_invocations_expiry ON public.settlement_invocations USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX settlement_invocations_parent ON public.settlement_invocations USING btree (parent) WHERE (parent IS NOT NULL);
CREATE INDEX settlement_invocations_queue ON public.settlement_invocations USING btree (queue, opened_at) WHERE (queue IS NOT NULL);
CREATE INDEX settlement_invocations_unsettled ON public.settlement_invocations USING btree (agent, state, "position") WHERE (state <> 'settled'::text);
