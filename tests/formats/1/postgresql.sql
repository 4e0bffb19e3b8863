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
INSERT INTO public.settlement_agents VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 23388879466721867, NULL, 'former', '["former",9,1,true,false,false,1,null,null,false,false,0,0.0,1798900519.191974,0,[1,0,0,0,1,0,0],1798900549.186761]');
INSERT INTO public.settlement_agents VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 58528244405377024, NULL, 'expert', '["expert",6,0,false,false,true,1,null,null,false,false,0,0.0,1798900519.039622,4,[0,0,0,0,0,0,0],1798900548.958194]');
INSERT INTO public.settlement_agents VALUES ('agt_3dc62328724a03aff8039a3c9c427b08', 68069041410184778, -1, 'chat', '["chat",0,0,false,false,false,0,null,null,false,false,0,0.0,0.0,0,[9,1,5,0,3,0,0],0.0]');
INSERT INTO public.settlement_agents VALUES ('agt_c761d14dcff220a92c4c2992aa69df2f', 46468234017792389, NULL, 'crashed', '["crashed",1,0,false,false,true,1,["trn_b1cc80c11e39e70e8",30.0,"conversation",null,[],null,null,0,false],null,false,false,0,0.0,0.0,0,[2,1,0,1,0,0,0],1798900549.28468]');
INSERT INTO public.settlement_agents VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 43385780104041630, NULL, 'sleeper', '["sleeper",9,0,false,false,true,3,null,[8,"trn_b1cc80c11e39e70e6","any",1,null,null,[]],false,false,0,0.0,1798900519.145564,0,[3,1,0,0,2,1,0],1798900549.119963]');
INSERT INTO public.settlement_agents VALUES ('agt_ef6af54fc8e99a3d7dd8858ddaa60763', 35010222919837830, -1, 'boss', '["boss",0,0,false,false,false,0,null,null,false,false,0,0.0,0.0,0,[3,0,3,0,0,0,0],0.0]');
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
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 1, 'Opened', '{"at":1798900516.082377,"agent":"chat","generation":0,"key":"text","kind":"subagent","position":1,"silence":86400.0,"target":"echo","input":["b1c5f9e708c36560b0ad2ae710769361",12]}', 1375258986, 'text', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 1, 'Opened', '{"at":1798900516.082377,"agent":"chat","generation":0,"key":"bytes","kind":"subagent","position":2,"silence":86400.0,"target":"echo","input":["87eb8df4f791e65c63a5b4c9bea8f06b",2]}', 1741082480, 'bytes', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 1, 'Opened', '{"at":1798900516.082377,"agent":"chat","generation":0,"key":"data","kind":"subagent","position":3,"silence":86400.0,"target":"echo","input":["f04d34851a15539b9cf4ffffcb7d1aae",113]}', 1432293091, 'data', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 1, 'Opened', '{"at":1798900516.082377,"agent":"chat","generation":0,"key":"nothing","kind":"subagent","position":4,"silence":86400.0,"target":"echo"}', 4078877399, 'nothing', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 2, 'ResultProduced', '{"at":1798900516.10503,"outcome":"succeeded"}', 3701229518, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 3, 'Persisted', '{"at":1798900516.10503,"value":["b1c5f9e708c36560b0ad2ae710769361",12]}', 2921132530, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 4, 'OfflineQueued', '{"at":1798900516.10503,"position":1}', 2530159385, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 2, 'ResultProduced', '{"at":1798900516.115839,"outcome":"succeeded"}', 4294075011, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 3, 'Persisted', '{"at":1798900516.115839,"value":["87eb8df4f791e65c63a5b4c9bea8f06b",2]}', 2160417141, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 4, 'OfflineQueued', '{"at":1798900516.115839,"position":2}', 404294699, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 2, 'ResultProduced', '{"at":1798900516.122358,"outcome":"succeeded"}', 2126837833, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 3, 'Persisted', '{"at":1798900516.122358,"value":["f04d34851a15539b9cf4ffffcb7d1aae",113]}', 2608830736, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 4, 'OfflineQueued', '{"at":1798900516.122358,"position":3}', 1830768242, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 2, 'ResultProduced', '{"at":1798900516.133582,"outcome":"succeeded"}', 3730337978, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 3, 'Persisted', '{"at":1798900516.133582}', 2045264852, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 4, 'OfflineQueued', '{"at":1798900516.133582,"position":4}', 4079922186, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 1, 'Opened', '{"at":1798900516.141281,"agent":"chat","generation":0,"key":"error","kind":"subagent","position":5,"silence":86400.0}', 872510588, 'error', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 2, 'ResultProduced', '{"at":1798900516.151666,"outcome":"failed"}', 3804120078, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 3, 'Persisted', '{"at":1798900516.151666,"error":["1444493523d4ef9d079c2d739a6877c4",77]}', 436810153, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 4, 'OfflineQueued', '{"at":1798900516.151666,"position":5}', 3413676464, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 1, 'Opened', '{"at":1798900516.155384,"agent":"chat","generation":0,"key":"delivered","kind":"subagent","position":6,"silence":86400.0,"input":["0aaa3e70f0960c3b4336dee1c6ab51a8",8]}', 298466439, 'delivered', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 2, 'ResultProduced', '{"at":1798900516.169075,"outcome":"succeeded"}', 1148698786, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 3, 'Persisted', '{"at":1798900516.169075,"value":["dfa3d8f30cf03e5b208cd3a448319ac3",6]}', 2722070233, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 4, 'OfflineQueued', '{"at":1798900516.169075,"position":6}', 2993609875, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 5, 'DuplicateSuppressed', '{"at":1798900516.175088,"command":"publish"}', 3434061211, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 6, 'EvidenceKept', '{"at":1798900516.17898,"outcome":"succeeded","value":["85aa319d681903c90f6c8b154bbceb7a",8]}', 1889963112, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 7, 'CallerAdmitted', '{"at":1798900516.19468,"message_id":"m1"}', 1170732299, 'm1', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 8, 'Settled', '{"at":1798900516.19468,"disposition":"delivered","message_id":"m1"}', 3058035865, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 9, 'NextRunOpened', '{"at":1798900516.203089,"invocation":"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20","run":2}', 920015526, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 1, 'Opened', '{"at":1798900516.203089,"agent":"chat","generation":0,"key":"rerun","kind":"subagent","position":7,"silence":86400.0,"task_id":"inv_3dc62313feb42e214e9f57ddbcc781111e5e0c","run":2}', 2969550551, 'rerun', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6239270fdaabc21d985a2714fab0e896e00', 1, 'Opened', '{"at":1798900516.219058,"agent":"chat","generation":0,"key":"child","kind":"subagent","position":8,"silence":null,"parent":"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20"}', 2862254549, 'child', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 2, 'ChildOpened', '{"at":1798900516.219058,"child":"inv_3dc6239270fdaabc21d985a2714fab0e896e00"}', 1975021960, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 3, 'ResultProduced', '{"at":1798900516.229903,"outcome":"cancelled","reason":"cancelled by its caller"}', 1937605433, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 4, 'Persisted', '{"at":1798900516.229903}', 2668292402, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 5, 'OfflineQueued', '{"at":1798900516.229903,"position":7}', 2611782465, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 6, 'Settled', '{"at":1798900516.237566,"disposition":"dismissed"}', 2364159832, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 1, 'Opened', '{"at":1798900516.249859,"agent":"chat","generation":0,"key":"erased","kind":"subagent","position":9,"silence":86400.0}', 3793234830, 'erased', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 2, 'ResultProduced', '{"at":1798900516.257171,"outcome":"succeeded"}', 3139051540, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 3, 'Persisted', '{"at":1798900516.257171,"value":["94e2143bf733edc44dced472c0c2658c",6]}', 3931280917, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 4, 'OfflineQueued', '{"at":1798900516.257171,"position":8}', 3338330662, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 5, 'Settled', '{"at":1798900516.263016,"disposition":"dismissed"}', 2283378326, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 6, 'BodiesErased', '{"at":1798900516.269516}', 3503888163, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 1, 'Opened', '{"at":1798900516.290819,"agent":"boss","generation":0,"key":"retried","kind":"subagent","position":1,"silence":86400.0,"max_attempts":2}', 3120158390, 'retried', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 2, 'AttemptStarted', '{"at":1798900516.298303,"attempt":"att_b1cc80c11e39e70e1","lease":30.0}', 363346958, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 3, 'ProgressNoted', '{"at":1798900516.309761,"note":["a17f8d5f7c360e2e91a4aea2dcfa91b1",8]}', 2296005079, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 4, 'AttemptAbandoned', '{"at":1798900516.322053,"reason":"its producer was shut down"}', 2548443505, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 5, 'AttemptStarted', '{"at":1798900516.332988,"attempt":"att_b1cc80c11e39e70e2","lease":30.0}', 1861912418, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 6, 'ResultProduced', '{"at":1798900516.350717,"outcome":"succeeded"}', 2752469015, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 7, 'Persisted', '{"at":1798900516.350717,"value":["d95fd227eae79b9d68d263ea5d6248aa",17]}', 3829601239, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 8, 'OfflineQueued', '{"at":1798900516.350717,"position":1}', 2011318285, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 1, 'Opened', '{"at":1798900516.366543,"agent":"boss","generation":0,"key":"bodiless","kind":"subagent","position":2,"silence":0.5}', 2946070593, 'bodiless', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 2, 'ResultProduced', '{"at":1798900516.375192,"outcome":"succeeded"}', 991906301, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 3, 'ResultLost', '{"at":1798900516.879769,"reason":"the result was announced as succeeded, but no body followed: no sign of life for 0.5 s"}', 1709680455, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 4, 'Persisted', '{"at":1798900516.879769}', 4150600187, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 5, 'OfflineQueued', '{"at":1798900516.879769,"position":2}', 1858084578, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 1, 'Opened', '{"at":1798900516.893434,"agent":"boss","generation":0,"key":"command","kind":"command","position":3,"silence":86400.0,"target":"sh","input":["e1f0a489bf40d67b3b6fa622aee1c82f",56]}', 499795388, 'command', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 2, 'AttemptStarted', '{"at":1798900518.668015,"attempt":"att_4d54f9aef115209d1","lease":30.0}', 64040607, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 3, 'OutputNoted', '{"at":1798900518.819065,"offset":0,"chunk":["53a363eba09ff07d00884b69376cbda3",8]}', 594035027, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 4, 'ResultProduced', '{"at":1798900518.877647,"outcome":"cancelled","reason":"cancelled by its caller"}', 2712085281, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 5, 'Persisted', '{"at":1798900518.877647}', 4029724241, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 6, 'OfflineQueued', '{"at":1798900518.877647,"position":3}', 3965666649, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 1, 'TurnStarted', '{"at":1798900518.890247,"agent":"sleeper","turn":"trn_b1cc80c11e39e70e3","lease":30.0,"binding":"work_item","activity":0,"work_item":"report"}', 1204857190, NULL, 'trn_b1cc80c11e39e70e3', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 1, 'Opened', '{"at":1798900518.910373,"agent":"sleeper","generation":0,"key":"inline","kind":"subagent","position":1,"silence":86400.0,"turn":"trn_b1cc80c11e39e70e3","work_item":"report"}', 2355413044, 'inline', 'trn_b1cc80c11e39e70e3', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 2, 'ResultProduced', '{"at":1798900518.915333,"outcome":"succeeded"}', 5343671, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 3, 'Persisted', '{"at":1798900518.915333,"value":["08243666f926aa4e5b884b8ef1fc3b93",1]}', 1214795923, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 4, 'InlineQueued', '{"at":1798900518.915333,"position":1}', 3774197940, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 1, 'Opened', '{"at":1798900518.92822,"agent":"sleeper","generation":0,"key":"call","kind":"agent","position":2,"silence":86400.0,"target":"expert","input":["336d8ecb1c7b0dace71048e6c7bb4f7b",4],"turn":"trn_b1cc80c11e39e70e3","work_item":"report"}', 641436325, 'call', 'trn_b1cc80c11e39e70e3', 'report');
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 2, 'Parked', '{"at":1798900518.942173,"agent":"sleeper","turn":"trn_b1cc80c11e39e70e3","tasks":["inv_1b433fcbdece4000303ea5aa2deb5cf6447949"],"mode":"any","unsettled":1,"work_item":"report"}', 2271964899, NULL, 'trn_b1cc80c11e39e70e3', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 2, 'Awaited', '{"at":1798900518.942173,"park":2}', 1902887930, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 3, 'TurnEnded', '{"at":1798900518.95324,"agent":"sleeper","turn":"trn_b1cc80c11e39e70e3"}', 38240197, NULL, 'trn_b1cc80c11e39e70e3', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 1, 'TurnStarted', '{"at":1798900518.958194,"agent":"expert","turn":"trn_b1cc80c11e39e70e4","lease":30.0,"binding":"conversation","activity":0,"serving":["inv_1b433fcbdece4000303ea5aa2deb5cf6447949"]}', 3117671548, NULL, 'trn_b1cc80c11e39e70e4', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 3, 'CallServed', '{"at":1798900518.958194,"turn":"trn_b1cc80c11e39e70e4"}', 1775330839, NULL, 'trn_b1cc80c11e39e70e4', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 2, 'CallTaken', '{"at":1798900518.958194,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 1554546598, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 4, 'CallReserved', '{"at":1798900518.979244,"message_id":"unwritten","turn":"trn_b1cc80c11e39e70e4"}', 48882782, 'unwritten', 'trn_b1cc80c11e39e70e4', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 3, 'CallTaken', '{"at":1798900518.979244,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 2382450096, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 5, 'CallReleased', '{"at":1798900518.991116,"message_id":"unwritten"}', 1240713246, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 6, 'CallAccepted', '{"at":1798900519.014135,"message_id":"m1","turn":"trn_b1cc80c11e39e70e4"}', 707687922, 'm1', 'trn_b1cc80c11e39e70e4', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 4, 'CallTaken', '{"at":1798900519.014135,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 989328948, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 5, 'CallTaken', '{"at":1798900519.030354,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949","answered":true}', 577250950, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 7, 'ResultProduced', '{"at":1798900519.030354,"outcome":"succeeded"}', 1360673616, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 8, 'Persisted', '{"at":1798900519.030354,"value":["01029531e5fb21e29fd008adb4352b1f",7]}', 3331764917, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 9, 'LateQueued', '{"at":1798900519.030354,"position":2}', 2212527323, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 6, 'TurnEnded', '{"at":1798900519.039622,"agent":"expert","turn":"trn_b1cc80c11e39e70e4"}', 968870387, NULL, 'trn_b1cc80c11e39e70e4', NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 4, 'TurnStarted', '{"at":1798900519.045698,"agent":"sleeper","turn":"trn_b1cc80c11e39e70e5","lease":30.0,"binding":"work_item","activity":2,"work_item":"report","woken_for":"wait_met","ends_park":2}', 1492360618, NULL, 'trn_b1cc80c11e39e70e5', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 5, 'CallerAdmitted', '{"at":1798900519.058458,"message_id":"unwritten","turn":"trn_b1cc80c11e39e70e5"}', 2748163710, 'unwritten', 'trn_b1cc80c11e39e70e5', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 10, 'CallerAdmitted', '{"at":1798900519.058458,"message_id":"unwritten","turn":"trn_b1cc80c11e39e70e5"}', 1609206717, 'unwritten', 'trn_b1cc80c11e39e70e5', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 6, 'AdmissionReleased', '{"at":1798900519.079273,"message_id":"unwritten"}', 4220843754, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 11, 'AdmissionReleased', '{"at":1798900519.079273,"message_id":"unwritten"}', 3724664299, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 7, 'CallerAdmitted', '{"at":1798900519.107427,"message_id":"m1","turn":"trn_b1cc80c11e39e70e5"}', 1157215626, 'm1', 'trn_b1cc80c11e39e70e5', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 8, 'Settled', '{"at":1798900519.107427,"disposition":"delivered","message_id":"m1"}', 1263435215, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 12, 'CallerAdmitted', '{"at":1798900519.107427,"message_id":"m1","turn":"trn_b1cc80c11e39e70e5"}', 3770098415, 'm1', 'trn_b1cc80c11e39e70e5', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 13, 'Settled', '{"at":1798900519.107427,"disposition":"delivered","message_id":"m1"}', 3523880616, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 5, 'Unparked', '{"at":1798900519.114245,"agent":"sleeper"}', 1839306976, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 6, 'TurnEnded', '{"at":1798900519.114245,"agent":"sleeper","turn":"trn_b1cc80c11e39e70e5"}', 2186720125, NULL, 'trn_b1cc80c11e39e70e5', NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 7, 'TurnStarted', '{"at":1798900519.119963,"agent":"sleeper","turn":"trn_b1cc80c11e39e70e6","lease":30.0,"binding":"conversation","activity":4}', 843356294, NULL, 'trn_b1cc80c11e39e70e6', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 1, 'Opened', '{"at":1798900519.124,"agent":"sleeper","generation":0,"key":"awaited","kind":"subagent","position":3,"silence":null,"turn":"trn_b1cc80c11e39e70e6"}', 658186213, 'awaited', 'trn_b1cc80c11e39e70e6', NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 8, 'Parked', '{"at":1798900519.13316,"agent":"sleeper","turn":"trn_b1cc80c11e39e70e6","tasks":["inv_1b433f9788754c5b2d36f3037d4ed1abc7db19"],"mode":"any","unsettled":1}', 3566747346, NULL, 'trn_b1cc80c11e39e70e6', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 2, 'Awaited', '{"at":1798900519.13316,"park":8}', 605666660, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 9, 'TurnEnded', '{"at":1798900519.145564,"agent":"sleeper","turn":"trn_b1cc80c11e39e70e6"}', 4293801026, NULL, 'trn_b1cc80c11e39e70e6', NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 1, 'Opened', '{"at":1798900519.149841,"agent":"former","generation":0,"key":"orphan","kind":"subagent","position":1,"silence":86400.0,"work_item":"item"}', 3502117584, 'orphan', NULL, 'item');
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 1, 'Woken', '{"at":1798900519.158988,"agent":"former"}', 4013763010, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 2, 'Paused', '{"at":1798900519.168715,"agent":"former"}', 3200279312, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 3, 'Resumed', '{"at":1798900519.178483,"agent":"former"}', 1923011983, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 4, 'TurnStarted', '{"at":1798900519.186761,"agent":"former","turn":"trn_b1cc80c11e39e70e7","lease":30.0,"binding":"conversation","activity":1}', 2524011515, NULL, 'trn_b1cc80c11e39e70e7', NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 5, 'TurnEnded', '{"at":1798900519.191974,"agent":"former","turn":"trn_b1cc80c11e39e70e7"}', 2376318409, NULL, 'trn_b1cc80c11e39e70e7', NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 6, 'Unloaded', '{"at":1798900519.204598,"agent":"former"}', 1673943117, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 7, 'WorkItemClosed', '{"at":1798900519.208084,"agent":"former","work_item":"item"}', 3607525454, NULL, NULL, 'item');
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 2, 'Orphaned', '{"at":1798900519.208084,"disposition":"work_item_closed"}', 3374088300, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 3, 'ResultProduced', '{"at":1798900519.232215,"outcome":"succeeded"}', 3530819024, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 4, 'Persisted', '{"at":1798900519.232215,"value":["6a39618aaed9bbcbf0d9a21237f000b4",8]}', 3380501100, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 5, 'OfflineQueued', '{"at":1798900519.232215,"position":1}', 1703978349, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 6, 'Settled', '{"at":1798900519.232215,"disposition":"work_item_closed"}', 2290812597, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 8, 'Reset', '{"at":1798900519.250367,"agent":"former"}', 1330065147, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 9, 'Closed', '{"at":1798900519.27696,"agent":"former"}', 3882204877, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_c761d14dcff220a92c4c2992aa69df2f', 1, 'TurnStarted', '{"at":1798900519.28468,"agent":"crashed","turn":"trn_b1cc80c11e39e70e8","lease":30.0,"binding":"conversation","activity":0}', 1956764516, NULL, 'trn_b1cc80c11e39e70e8', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 1, 'Opened', '{"at":1798900519.297792,"agent":"crashed","generation":0,"key":"reserved","kind":"subagent","position":1,"silence":86400.0,"turn":"trn_b1cc80c11e39e70e8"}', 342113066, 'reserved', 'trn_b1cc80c11e39e70e8', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 2, 'ResultProduced', '{"at":1798900519.308425,"outcome":"succeeded"}', 3366444160, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 3, 'Persisted', '{"at":1798900519.308425,"value":["6431ced32f49195a7a34394d92153ae3",8]}', 1175291192, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 4, 'InlineQueued', '{"at":1798900519.308425,"position":1}', 2202753071, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 5, 'CallerAdmitted', '{"at":1798900519.319481,"message_id":"m1","turn":"trn_b1cc80c11e39e70e8"}', 2880565688, 'm1', 'trn_b1cc80c11e39e70e8', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 1, 'Opened', '{"at":1798900519.328266,"agent":"crashed","generation":0,"key":"held","kind":"subagent","position":2,"silence":null,"turn":"trn_b1cc80c11e39e70e8"}', 1447130183, 'held', 'trn_b1cc80c11e39e70e8', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 2, 'AttemptStarted', '{"at":1798900519.340939,"attempt":"att_b1cc80c11e39e70e9","lease":30.0}', 2758683026, NULL, NULL, NULL);
INSERT INTO public.settlement_invocations VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 1, 1798900516.082377, NULL, NULL, NULL, '["inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c","chat",4,"queued",0,"text","subagent","echo",["b1c5f9e708c36560b0ad2ae710769361",12],null,null,1798900516.082377,1,null,null,1,null,1,null,false,null,86400.0,1798900516.10503,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900516.10503,["b1c5f9e708c36560b0ad2ae710769361",12],null,null,false,null,"offline",1,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 2, 1798900516.082377, NULL, NULL, NULL, '["inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9","chat",4,"queued",0,"bytes","subagent","echo",["87eb8df4f791e65c63a5b4c9bea8f06b",2],null,null,1798900516.082377,2,null,null,1,null,1,null,false,null,86400.0,1798900516.115839,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900516.115839,["87eb8df4f791e65c63a5b4c9bea8f06b",2],null,null,false,null,"offline",2,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 3, 1798900516.082377, NULL, NULL, NULL, '["inv_3dc623faea20bfe20aaba486c4945839bcb7cc","chat",4,"queued",0,"data","subagent","echo",["f04d34851a15539b9cf4ffffcb7d1aae",113],null,null,1798900516.082377,3,null,null,1,null,1,null,false,null,86400.0,1798900516.122358,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900516.122358,["f04d34851a15539b9cf4ffffcb7d1aae",113],null,null,false,null,"offline",3,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 4, 1798900516.082377, NULL, NULL, NULL, '["inv_3dc623f31715210c1e080fa569e557e8fa725a","chat",4,"queued",0,"nothing","subagent","echo",null,null,null,1798900516.082377,4,null,null,1,null,1,null,false,null,86400.0,1798900516.133582,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900516.133582,null,null,null,false,null,"offline",4,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 5, 1798900516.141281, NULL, NULL, NULL, '["inv_3dc623e3885190842e2f63532f9df39a7aaf74","chat",4,"queued",0,"error","subagent",null,null,null,null,1798900516.141281,5,null,null,1,null,1,null,false,null,86400.0,1798900516.151666,1,0,null,0.0,null,0,"queued",null,null,"failed",null,1798900516.151666,null,["1444493523d4ef9d079c2d739a6877c4",77],null,false,null,"offline",5,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 6, 1798900516.155384, NULL, NULL, NULL, '["inv_3dc62313feb42e214e9f57ddbcc781111e5e0c","chat",9,"settled",0,"delivered","subagent",null,["0aaa3e70f0960c3b4336dee1c6ab51a8",8],null,null,1798900516.155384,6,null,null,1,"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20",2,null,false,null,86400.0,1798900516.169075,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900516.169075,["dfa3d8f30cf03e5b208cd3a448319ac3",6],null,["succeeded",["85aa319d681903c90f6c8b154bbceb7a",8]],false,null,"offline",6,"m1",false,null,"delivered",1798900516.19468,1]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc6239270fdaabc21d985a2714fab0e896e00', 'agt_3dc62328724a03aff8039a3c9c427b08', 'pending', 8, 1798900516.219058, NULL, NULL, 'inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', '["inv_3dc6239270fdaabc21d985a2714fab0e896e00","chat",1,"pending",0,"child","subagent",null,null,null,null,1798900516.219058,8,null,null,1,null,1,"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20",false,null,null,1798900516.219058,1,0,null,0.0,null,0,"queued",null,null,null,null,null,null,null,null,false,null,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 7, 1798900516.203089, NULL, NULL, NULL, '["inv_3dc623dd09d984b1a52bf4e30f0b2259808c20","chat",6,"settled",0,"rerun","subagent",null,null,null,null,1798900516.203089,7,null,"inv_3dc62313feb42e214e9f57ddbcc781111e5e0c",2,null,1,null,true,null,86400.0,1798900516.229903,1,0,null,0.0,null,0,"queued",null,null,"cancelled","cancelled by its caller",1798900516.229903,null,null,null,false,null,"offline",7,null,false,null,"dismissed",1798900516.237566,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 8, 1798900516.249859, NULL, NULL, NULL, '["inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d","chat",6,"settled",0,"erased","subagent",null,null,null,null,1798900516.249859,9,null,null,1,null,1,null,false,null,86400.0,1798900516.257171,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900516.257171,["94e2143bf733edc44dced472c0c2658c",6],null,null,true,null,"offline",8,null,false,null,"dismissed",1798900516.263016,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 1, 1798900516.290819, NULL, NULL, NULL, '["inv_ef6af5322d0a53eee1322fc3db044eee404b57","boss",8,"queued",0,"retried","subagent",null,null,null,null,1798900516.290819,1,null,null,1,null,1,null,false,null,86400.0,1798900516.350717,2,2,null,30.0,["a17f8d5f7c360e2e91a4aea2dcfa91b1",8],0,"queued",null,null,"succeeded",null,1798900516.350717,["d95fd227eae79b9d68d263ea5d6248aa",17],null,null,false,null,"offline",1,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 2, 1798900516.366543, NULL, NULL, NULL, '["inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7","boss",5,"queued",0,"bodiless","subagent",null,null,null,null,1798900516.366543,2,null,null,1,null,1,null,false,null,0.5,1798900516.375192,1,0,null,0.0,null,0,"queued",null,null,"lost","the result was announced as succeeded, but no body followed: no sign of life for 0.5 s",1798900516.879769,null,null,null,false,null,"offline",2,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 3, 1798900516.893434, NULL, NULL, NULL, '["inv_ef6af52f2870cb672d7247dd07d860ed3fb993","boss",6,"queued",0,"command","command","sh",["e1f0a489bf40d67b3b6fa622aee1c82f",56],null,null,1798900516.893434,3,null,null,1,null,1,null,false,null,86400.0,1798900518.877647,1,1,null,30.0,null,8,"queued",null,null,"cancelled","cancelled by its caller",1798900518.877647,null,null,null,false,null,"offline",3,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'settled', 1, 1798900518.910373, NULL, NULL, NULL, '["inv_1b433f575a0ac3251477206bd43557bdc90ea5","sleeper",8,"settled",0,"inline","subagent",null,null,"trn_b1cc80c11e39e70e3","report",1798900518.910373,1,null,null,1,null,1,null,false,null,86400.0,1798900518.915333,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900518.915333,["08243666f926aa4e5b884b8ef1fc3b93",1],null,null,false,null,"inline",1,"m1",false,null,"delivered",1798900519.107427,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 'agt_dca5db544f061549b681906ec78d8ec0', 'settled', 1, 1798900519.149841, NULL, NULL, NULL, '["inv_dca5db45fee45032c0102798aa77c41e331659","former",6,"settled",0,"orphan","subagent",null,null,null,"item",1798900519.149841,1,null,null,1,null,1,null,false,null,86400.0,1798900519.232215,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900519.232215,["6a39618aaed9bbcbf0d9a21237f000b4",8],null,null,false,null,"offline",1,null,false,"work_item_closed","work_item_closed",1798900519.232215,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'settled', 2, 1798900518.92822, NULL, NULL, NULL, '["inv_1b433fcbdece4000303ea5aa2deb5cf6447949","sleeper",13,"settled",0,"call","agent","expert",["336d8ecb1c7b0dace71048e6c7bb4f7b",4],"trn_b1cc80c11e39e70e3","report",1798900518.92822,2,null,null,1,null,1,null,false,null,86400.0,1798900519.030354,1,0,null,0.0,null,0,"settled","m1","trn_b1cc80c11e39e70e4","succeeded",null,1798900519.030354,["01029531e5fb21e29fd008adb4352b1f",7],null,null,false,2,"late",2,"m1",false,null,"delivered",1798900519.107427,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'pending', 3, 1798900519.124, NULL, NULL, NULL, '["inv_1b433f9788754c5b2d36f3037d4ed1abc7db19","sleeper",2,"pending",0,"awaited","subagent",null,null,"trn_b1cc80c11e39e70e6",null,1798900519.124,3,null,null,1,null,1,null,false,null,null,1798900519.124,1,0,null,0.0,null,0,"queued",null,null,null,null,null,null,null,null,false,8,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 'agt_c761d14dcff220a92c4c2992aa69df2f', 'admitted', 1, 1798900519.297792, NULL, NULL, NULL, '["inv_c761d17b744edaddf2226444cc5816715fc657","crashed",5,"admitted",0,"reserved","subagent",null,null,"trn_b1cc80c11e39e70e8",null,1798900519.297792,1,null,null,1,null,1,null,false,null,86400.0,1798900519.308425,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798900519.308425,["6431ced32f49195a7a34394d92153ae3",8],null,null,false,null,"inline",1,"m1",false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 'agt_c761d14dcff220a92c4c2992aa69df2f', 'pending', 2, 1798900519.328266, NULL, NULL, NULL, '["inv_c761d107b05f7f9f777773a6af066194d4b1f4","crashed",2,"pending",0,"held","subagent",null,null,"trn_b1cc80c11e39e70e8",null,1798900519.328266,2,null,null,1,null,1,null,false,null,null,1798900519.328266,1,1,"att_b1cc80c11e39e70e9",30.0,null,0,"queued",null,null,null,null,null,null,null,null,false,null,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_leases VALUES ('trn_b1cc80c11e39e70e8', 'agt_c761d14dcff220a92c4c2992aa69df2f', 30, 1798900549.28468, NULL);
INSERT INTO public.settlement_leases VALUES ('att_b1cc80c11e39e70e9', 'inv_c761d107b05f7f9f777773a6af066194d4b1f4', 30, 1798900549.340939, NULL);
INSERT INTO public.settlement_meta VALUES ('ledger', 'e1b7590c195a4a75b9d5acda354e0068');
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
