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
INSERT INTO public.settlement_agents VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 771707046298444660, NULL, 'former', '["former",9,1,true,false,false,1,null,null,false,false,0,0.0,1798907238.10131,0,[1,0,0,0,1,0,0],1798907268.100676]');
INSERT INTO public.settlement_agents VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 2382532451512490847, NULL, 'expert', '["expert",6,0,false,false,true,1,null,null,false,false,0,0.0,1798907238.083025,4,[0,0,0,0,0,0,0],1798907268.075598]');
INSERT INTO public.settlement_agents VALUES ('agt_c761d14dcff220a92c4c2992aa69df2f', 2907137273907231579, NULL, 'crashed', '["crashed",1,0,false,false,true,1,["trn_bf63cc6ccdee5e008",30.0,"conversation",null,[],null,null,0,false],null,false,false,0,0.0,0.0,0,[2,1,0,1,0,0,0],1798907268.106896]');
INSERT INTO public.settlement_agents VALUES ('agt_3dc62328724a03aff8039a3c9c427b08', 644717638254383259, -1, 'chat', '["chat",0,0,false,false,false,0,null,null,false,false,0,0.0,0.0,0,[9,1,5,0,3,0,0],0.0]');
INSERT INTO public.settlement_agents VALUES ('agt_ef6af54fc8e99a3d7dd8858ddaa60763', 4125632160980847686, -1, 'boss', '["boss",0,0,false,false,false,0,null,null,false,false,0,0.0,0.0,0,[3,0,3,0,0,0,0],0.0]');
INSERT INTO public.settlement_agents VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 3816528954321740708, NULL, 'sleeper', '["sleeper",9,0,false,false,true,3,null,[8,"trn_bf63cc6ccdee5e006","any",1,null,null,[]],false,false,0,0.0,1798907238.097628,0,[3,1,0,0,2,1,0],1798907268.09509]');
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
INSERT INTO public.settlement_bodies VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 'evidence:ed00d3c84f305ffbed13be3557fb4d88', '\x6a7b22657869745f636f6465223a2d31352c226f7574707574223a22737461727465645c6e227d');
INSERT INTO public.settlement_bodies VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 'evidence:d6b7540199deec3227eafb4557d3a73e', '\x6a7b2274797065223a22436f6d6d616e644661696c6564222c226d657373616765223a2274686520636f6d6d616e642077617320656e646564206279207369676e616c203135222c2274726163656261636b223a22227d');
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 1, 'Opened', '{"at":1798907237.252364,"agent":"chat","generation":0,"key":"text","kind":"subagent","position":1,"silence":86400.0,"target":"echo","input":["b1c5f9e708c36560b0ad2ae710769361",12]}', 2932913020, 'text', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 1, 'Opened', '{"at":1798907237.252364,"agent":"chat","generation":0,"key":"bytes","kind":"subagent","position":2,"silence":86400.0,"target":"echo","input":["87eb8df4f791e65c63a5b4c9bea8f06b",2]}', 2565780838, 'bytes', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 1, 'Opened', '{"at":1798907237.252364,"agent":"chat","generation":0,"key":"data","kind":"subagent","position":3,"silence":86400.0,"target":"echo","input":["f04d34851a15539b9cf4ffffcb7d1aae",113]}', 2708771784, 'data', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 1, 'Opened', '{"at":1798907237.252364,"agent":"chat","generation":0,"key":"nothing","kind":"subagent","position":4,"silence":86400.0,"target":"echo"}', 2589275344, 'nothing', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 2, 'ResultProduced', '{"at":1798907237.256212,"outcome":"succeeded"}', 3601992806, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 3, 'Persisted', '{"at":1798907237.256212,"value":["b1c5f9e708c36560b0ad2ae710769361",12]}', 2852157127, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 4, 'OfflineQueued', '{"at":1798907237.256212,"position":1}', 515798548, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 2, 'ResultProduced', '{"at":1798907237.258014,"outcome":"succeeded"}', 661862317, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 3, 'Persisted', '{"at":1798907237.258014,"value":["87eb8df4f791e65c63a5b4c9bea8f06b",2]}', 3277799605, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 4, 'OfflineQueued', '{"at":1798907237.258014,"position":2}', 893118447, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 2, 'ResultProduced', '{"at":1798907237.259038,"outcome":"succeeded"}', 2117057278, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 3, 'Persisted', '{"at":1798907237.259038,"value":["f04d34851a15539b9cf4ffffcb7d1aae",113]}', 1532927804, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 4, 'OfflineQueued', '{"at":1798907237.259038,"position":3}', 1889711371, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 2, 'ResultProduced', '{"at":1798907237.259667,"outcome":"succeeded"}', 1973599390, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 3, 'Persisted', '{"at":1798907237.259667}', 4288212006, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 4, 'OfflineQueued', '{"at":1798907237.259667,"position":4}', 2528591886, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 1, 'Opened', '{"at":1798907237.260541,"agent":"chat","generation":0,"key":"error","kind":"subagent","position":5,"silence":86400.0}', 305036576, 'error', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 2, 'ResultProduced', '{"at":1798907237.261478,"outcome":"failed"}', 1448794214, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 3, 'Persisted', '{"at":1798907237.261478,"error":["1444493523d4ef9d079c2d739a6877c4",77]}', 1656153818, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 4, 'OfflineQueued', '{"at":1798907237.261478,"position":5}', 1431715590, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 1, 'Opened', '{"at":1798907237.262199,"agent":"chat","generation":0,"key":"delivered","kind":"subagent","position":6,"silence":86400.0,"input":["0aaa3e70f0960c3b4336dee1c6ab51a8",8]}', 597216010, 'delivered', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 2, 'ResultProduced', '{"at":1798907237.263187,"outcome":"succeeded"}', 1810427614, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 3, 'Persisted', '{"at":1798907237.263187,"value":["dfa3d8f30cf03e5b208cd3a448319ac3",6]}', 2459443309, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 4, 'OfflineQueued', '{"at":1798907237.263187,"position":6}', 2877175240, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 5, 'DuplicateSuppressed', '{"at":1798907237.263816,"command":"publish"}', 4201382963, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 6, 'EvidenceKept', '{"at":1798907237.26453,"outcome":"succeeded","value":["85aa319d681903c90f6c8b154bbceb7a",8]}', 407641887, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 7, 'CallerAdmitted', '{"at":1798907237.265352,"message_id":"m1"}', 610184284, 'm1', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 8, 'Settled', '{"at":1798907237.265352,"disposition":"delivered","message_id":"m1"}', 2877714280, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 9, 'NextRunOpened', '{"at":1798907237.266336,"invocation":"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20","run":2}', 3237574507, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 1, 'Opened', '{"at":1798907237.266336,"agent":"chat","generation":0,"key":"rerun","kind":"subagent","position":7,"silence":86400.0,"task_id":"inv_3dc62313feb42e214e9f57ddbcc781111e5e0c","run":2}', 402728739, 'rerun', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc6239270fdaabc21d985a2714fab0e896e00', 1, 'Opened', '{"at":1798907237.267729,"agent":"chat","generation":0,"key":"child","kind":"subagent","position":8,"silence":null,"parent":"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20"}', 3292594423, 'child', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 2, 'ChildOpened', '{"at":1798907237.267729,"child":"inv_3dc6239270fdaabc21d985a2714fab0e896e00"}', 4021846518, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 3, 'ResultProduced', '{"at":1798907237.268436,"outcome":"cancelled","reason":"cancelled by its caller"}', 3900737490, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 4, 'Persisted', '{"at":1798907237.268436}', 4203554855, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 5, 'OfflineQueued', '{"at":1798907237.268436,"position":7}', 2425474527, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 6, 'Settled', '{"at":1798907237.268969,"disposition":"dismissed"}', 2399490477, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 1, 'Opened', '{"at":1798907237.269467,"agent":"chat","generation":0,"key":"erased","kind":"subagent","position":9,"silence":86400.0}', 186227071, 'erased', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 2, 'ResultProduced', '{"at":1798907237.269997,"outcome":"succeeded"}', 749440028, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 3, 'Persisted', '{"at":1798907237.269997,"value":["94e2143bf733edc44dced472c0c2658c",6]}', 3733900285, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 4, 'OfflineQueued', '{"at":1798907237.269997,"position":8}', 2636080951, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 5, 'Settled', '{"at":1798907237.270623,"disposition":"dismissed"}', 1571270186, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 6, 'BodiesErased', '{"at":1798907237.271129}', 1868858100, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 1, 'Opened', '{"at":1798907237.272461,"agent":"boss","generation":0,"key":"retried","kind":"subagent","position":1,"silence":86400.0,"max_attempts":2}', 3184158576, 'retried', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 2, 'AttemptStarted', '{"at":1798907237.273263,"attempt":"att_bf63cc6ccdee5e001","lease":30.0}', 3508479368, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 3, 'ProgressNoted', '{"at":1798907237.275555,"note":["a17f8d5f7c360e2e91a4aea2dcfa91b1",8]}', 1532637306, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 4, 'AttemptAbandoned', '{"at":1798907237.276972,"reason":"its producer was shut down"}', 1601917460, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 5, 'AttemptStarted', '{"at":1798907237.279017,"attempt":"att_bf63cc6ccdee5e002","lease":30.0}', 2590666041, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 6, 'ResultProduced', '{"at":1798907237.280265,"outcome":"succeeded"}', 1582809283, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 7, 'Persisted', '{"at":1798907237.280265,"value":["d95fd227eae79b9d68d263ea5d6248aa",17]}', 1089502274, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 8, 'OfflineQueued', '{"at":1798907237.280265,"position":1}', 2173254378, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 1, 'Opened', '{"at":1798907237.281664,"agent":"boss","generation":0,"key":"bodiless","kind":"subagent","position":2,"silence":0.5}', 949989170, 'bodiless', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 2, 'ResultProduced', '{"at":1798907237.282805,"outcome":"succeeded"}', 3233272478, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 3, 'ResultLost', '{"at":1798907237.78412,"reason":"the result was announced as succeeded, but no body followed: no sign of life for 0.5 s"}', 2124120657, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 4, 'Persisted', '{"at":1798907237.78412}', 2979738059, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 5, 'OfflineQueued', '{"at":1798907237.78412,"position":2}', 988601987, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 1, 'Opened', '{"at":1798907237.78639,"agent":"boss","generation":0,"key":"command","kind":"command","position":3,"silence":86400.0,"target":"sh","input":["e1f0a489bf40d67b3b6fa622aee1c82f",56]}', 2514963889, 'command', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 2, 'AttemptStarted', '{"at":1798907237.992542,"attempt":"att_93f02e8ff26d0b951","lease":30.0}', 468606058, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 3, 'OutputNoted', '{"at":1798907238.051953,"offset":0,"chunk":["53a363eba09ff07d00884b69376cbda3",8]}', 3428632933, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 4, 'ResultProduced', '{"at":1798907238.065849,"outcome":"cancelled","reason":"cancelled by its caller"}', 1550482767, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 5, 'Persisted', '{"at":1798907238.065849}', 1430851199, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 6, 'OfflineQueued', '{"at":1798907238.065849,"position":3}', 490438885, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 1, 'TurnStarted', '{"at":1798907238.067581,"agent":"sleeper","turn":"trn_bf63cc6ccdee5e003","lease":30.0,"binding":"work_item","activity":0,"work_item":"report"}', 193594182, NULL, 'trn_bf63cc6ccdee5e003', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 1, 'Opened', '{"at":1798907238.06931,"agent":"sleeper","generation":0,"key":"inline","kind":"subagent","position":1,"silence":86400.0,"turn":"trn_bf63cc6ccdee5e003","work_item":"report"}', 4294407676, 'inline', 'trn_bf63cc6ccdee5e003', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 2, 'ResultProduced', '{"at":1798907238.070254,"outcome":"succeeded"}', 1035099763, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 3, 'Persisted', '{"at":1798907238.070254,"value":["08243666f926aa4e5b884b8ef1fc3b93",1]}', 691593216, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 4, 'InlineQueued', '{"at":1798907238.070254,"position":1}', 1015513663, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 1, 'Opened', '{"at":1798907238.071039,"agent":"sleeper","generation":0,"key":"call","kind":"agent","position":2,"silence":86400.0,"target":"expert","input":["336d8ecb1c7b0dace71048e6c7bb4f7b",4],"turn":"trn_bf63cc6ccdee5e003","work_item":"report"}', 1251489372, 'call', 'trn_bf63cc6ccdee5e003', 'report');
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 2, 'Parked', '{"at":1798907238.073535,"agent":"sleeper","turn":"trn_bf63cc6ccdee5e003","tasks":["inv_1b433fcbdece4000303ea5aa2deb5cf6447949"],"mode":"any","unsettled":1,"work_item":"report"}', 3328741385, NULL, 'trn_bf63cc6ccdee5e003', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 2, 'Awaited', '{"at":1798907238.073535,"park":2}', 4152359867, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 3, 'TurnEnded', '{"at":1798907238.074928,"agent":"sleeper","turn":"trn_bf63cc6ccdee5e003"}', 407307467, NULL, 'trn_bf63cc6ccdee5e003', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 1, 'TurnStarted', '{"at":1798907238.075598,"agent":"expert","turn":"trn_bf63cc6ccdee5e004","lease":30.0,"binding":"conversation","activity":0,"serving":["inv_1b433fcbdece4000303ea5aa2deb5cf6447949"]}', 1937227351, NULL, 'trn_bf63cc6ccdee5e004', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 3, 'CallServed', '{"at":1798907238.075598,"turn":"trn_bf63cc6ccdee5e004"}', 555084383, NULL, 'trn_bf63cc6ccdee5e004', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 2, 'CallTaken', '{"at":1798907238.075598,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 178334640, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 4, 'CallReserved', '{"at":1798907238.077479,"message_id":"unwritten","turn":"trn_bf63cc6ccdee5e004"}', 621618375, 'unwritten', 'trn_bf63cc6ccdee5e004', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 3, 'CallTaken', '{"at":1798907238.077479,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 3470337849, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 5, 'CallReleased', '{"at":1798907238.078921,"message_id":"unwritten"}', 1549588451, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 6, 'CallAccepted', '{"at":1798907238.08075,"message_id":"m1","turn":"trn_bf63cc6ccdee5e004"}', 229664945, 'm1', 'trn_bf63cc6ccdee5e004', NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 4, 'CallTaken', '{"at":1798907238.08075,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949"}', 1596828896, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 5, 'CallTaken', '{"at":1798907238.081658,"agent":"expert","call":"inv_1b433fcbdece4000303ea5aa2deb5cf6447949","answered":true}', 1072401703, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 7, 'ResultProduced', '{"at":1798907238.081658,"outcome":"succeeded"}', 253099497, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 8, 'Persisted', '{"at":1798907238.081658,"value":["01029531e5fb21e29fd008adb4352b1f",7]}', 257325580, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 9, 'LateQueued', '{"at":1798907238.081658,"position":2}', 1927833736, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_bc417ac0d2c3923d335582cc79289aac', 6, 'TurnEnded', '{"at":1798907238.083025,"agent":"expert","turn":"trn_bf63cc6ccdee5e004"}', 3251622498, NULL, 'trn_bf63cc6ccdee5e004', NULL);
INSERT INTO public.settlement_events VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 7, 'EvidenceKept', '{"at":1798907238.122048,"outcome":"failed","value":["ed00d3c84f305ffbed13be3557fb4d88",38],"error":["d6b7540199deec3227eafb4557d3a73e",86]}', 2703793438, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 4, 'TurnStarted', '{"at":1798907238.083659,"agent":"sleeper","turn":"trn_bf63cc6ccdee5e005","lease":30.0,"binding":"work_item","activity":2,"work_item":"report","woken_for":"wait_met","ends_park":2}', 1629160872, NULL, 'trn_bf63cc6ccdee5e005', 'report');
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 5, 'CallerAdmitted', '{"at":1798907238.085139,"message_id":"unwritten","turn":"trn_bf63cc6ccdee5e005"}', 3515769209, 'unwritten', 'trn_bf63cc6ccdee5e005', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 10, 'CallerAdmitted', '{"at":1798907238.085139,"message_id":"unwritten","turn":"trn_bf63cc6ccdee5e005"}', 766069946, 'unwritten', 'trn_bf63cc6ccdee5e005', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 6, 'AdmissionReleased', '{"at":1798907238.086835,"message_id":"unwritten"}', 4082659684, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 11, 'AdmissionReleased', '{"at":1798907238.086835,"message_id":"unwritten"}', 3603782245, 'unwritten', NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 7, 'CallerAdmitted', '{"at":1798907238.088497,"message_id":"m1","turn":"trn_bf63cc6ccdee5e005"}', 1827929923, 'm1', 'trn_bf63cc6ccdee5e005', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 8, 'Settled', '{"at":1798907238.088497,"disposition":"delivered","message_id":"m1"}', 1166029770, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 12, 'CallerAdmitted', '{"at":1798907238.088497,"message_id":"m1","turn":"trn_bf63cc6ccdee5e005"}', 3367856166, 'm1', 'trn_bf63cc6ccdee5e005', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 13, 'Settled', '{"at":1798907238.088497,"disposition":"delivered","message_id":"m1"}', 3703859373, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 5, 'Unparked', '{"at":1798907238.093398,"agent":"sleeper"}', 1335165246, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 6, 'TurnEnded', '{"at":1798907238.093398,"agent":"sleeper","turn":"trn_bf63cc6ccdee5e005"}', 3306666154, NULL, 'trn_bf63cc6ccdee5e005', NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 7, 'TurnStarted', '{"at":1798907238.09509,"agent":"sleeper","turn":"trn_bf63cc6ccdee5e006","lease":30.0,"binding":"conversation","activity":4}', 4122276506, NULL, 'trn_bf63cc6ccdee5e006', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 1, 'Opened', '{"at":1798907238.096328,"agent":"sleeper","generation":0,"key":"awaited","kind":"subagent","position":3,"silence":null,"turn":"trn_bf63cc6ccdee5e006"}', 1420179426, 'awaited', 'trn_bf63cc6ccdee5e006', NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 8, 'Parked', '{"at":1798907238.097034,"agent":"sleeper","turn":"trn_bf63cc6ccdee5e006","tasks":["inv_1b433f9788754c5b2d36f3037d4ed1abc7db19"],"mode":"any","unsettled":1}', 942619251, NULL, 'trn_bf63cc6ccdee5e006', NULL);
INSERT INTO public.settlement_events VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 2, 'Awaited', '{"at":1798907238.097034,"park":8}', 3935613244, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_1b433f63c48e0f46ebc9efa92624d676', 9, 'TurnEnded', '{"at":1798907238.097628,"agent":"sleeper","turn":"trn_bf63cc6ccdee5e006"}', 3008875613, NULL, 'trn_bf63cc6ccdee5e006', NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 1, 'Opened', '{"at":1798907238.098173,"agent":"former","generation":0,"key":"orphan","kind":"subagent","position":1,"silence":86400.0,"work_item":"item"}', 920981857, 'orphan', NULL, 'item');
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 1, 'Woken', '{"at":1798907238.098887,"agent":"former"}', 2127745531, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 2, 'Paused', '{"at":1798907238.09956,"agent":"former"}', 3823690929, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 3, 'Resumed', '{"at":1798907238.100179,"agent":"former"}', 4255641002, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 4, 'TurnStarted', '{"at":1798907238.100676,"agent":"former","turn":"trn_bf63cc6ccdee5e007","lease":30.0,"binding":"conversation","activity":1}', 1314222249, NULL, 'trn_bf63cc6ccdee5e007', NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 5, 'TurnEnded', '{"at":1798907238.10131,"agent":"former","turn":"trn_bf63cc6ccdee5e007"}', 3937995078, NULL, 'trn_bf63cc6ccdee5e007', NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 6, 'Unloaded', '{"at":1798907238.101795,"agent":"former"}', 1876229404, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 7, 'WorkItemClosed', '{"at":1798907238.102286,"agent":"former","work_item":"item"}', 1417848834, NULL, NULL, 'item');
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 2, 'Orphaned', '{"at":1798907238.102286,"disposition":"work_item_closed"}', 800793353, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 3, 'ResultProduced', '{"at":1798907238.103336,"outcome":"succeeded"}', 2101083047, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 4, 'Persisted', '{"at":1798907238.103336,"value":["6a39618aaed9bbcbf0d9a21237f000b4",8]}', 3035675917, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 5, 'OfflineQueued', '{"at":1798907238.103336,"position":1}', 2461016128, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 6, 'Settled', '{"at":1798907238.103336,"disposition":"work_item_closed"}', 592561177, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 8, 'Reset', '{"at":1798907238.104476,"agent":"former"}', 3353282601, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_dca5db544f061549b681906ec78d8ec0', 9, 'Closed', '{"at":1798907238.106072,"agent":"former"}', 3106710975, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('agt_c761d14dcff220a92c4c2992aa69df2f', 1, 'TurnStarted', '{"at":1798907238.106896,"agent":"crashed","turn":"trn_bf63cc6ccdee5e008","lease":30.0,"binding":"conversation","activity":0}', 1293422606, NULL, 'trn_bf63cc6ccdee5e008', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 1, 'Opened', '{"at":1798907238.107499,"agent":"crashed","generation":0,"key":"reserved","kind":"subagent","position":1,"silence":86400.0,"turn":"trn_bf63cc6ccdee5e008"}', 2748777512, 'reserved', 'trn_bf63cc6ccdee5e008', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 2, 'ResultProduced', '{"at":1798907238.108186,"outcome":"succeeded"}', 1847780060, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 3, 'Persisted', '{"at":1798907238.108186,"value":["6431ced32f49195a7a34394d92153ae3",8]}', 3023372257, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 4, 'InlineQueued', '{"at":1798907238.108186,"position":1}', 1561554572, NULL, NULL, NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 5, 'CallerAdmitted', '{"at":1798907238.109182,"message_id":"m1","turn":"trn_bf63cc6ccdee5e008"}', 3692510822, 'm1', 'trn_bf63cc6ccdee5e008', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 1, 'Opened', '{"at":1798907238.10985,"agent":"crashed","generation":0,"key":"held","kind":"subagent","position":2,"silence":null,"turn":"trn_bf63cc6ccdee5e008"}', 1835465000, 'held', 'trn_bf63cc6ccdee5e008', NULL);
INSERT INTO public.settlement_events VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 2, 'AttemptStarted', '{"at":1798907238.110416,"attempt":"att_bf63cc6ccdee5e009","lease":30.0}', 1569543485, NULL, NULL, NULL);
INSERT INTO public.settlement_invocations VALUES ('inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 1, 1798907237.252364, NULL, NULL, NULL, '["inv_3dc6235af3a0a1a33a108c51370d0d7ac96d1c","chat",4,"queued",0,"text","subagent","echo",["b1c5f9e708c36560b0ad2ae710769361",12],null,null,1798907237.252364,1,null,null,1,null,1,null,false,null,86400.0,1798907237.256212,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907237.256212,["b1c5f9e708c36560b0ad2ae710769361",12],null,null,false,null,"offline",1,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 2, 1798907237.252364, NULL, NULL, NULL, '["inv_3dc623db06ca7b7dca5029e34ff7301fc4aea9","chat",4,"queued",0,"bytes","subagent","echo",["87eb8df4f791e65c63a5b4c9bea8f06b",2],null,null,1798907237.252364,2,null,null,1,null,1,null,false,null,86400.0,1798907237.258014,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907237.258014,["87eb8df4f791e65c63a5b4c9bea8f06b",2],null,null,false,null,"offline",2,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623faea20bfe20aaba486c4945839bcb7cc', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 3, 1798907237.252364, NULL, NULL, NULL, '["inv_3dc623faea20bfe20aaba486c4945839bcb7cc","chat",4,"queued",0,"data","subagent","echo",["f04d34851a15539b9cf4ffffcb7d1aae",113],null,null,1798907237.252364,3,null,null,1,null,1,null,false,null,86400.0,1798907237.259038,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907237.259038,["f04d34851a15539b9cf4ffffcb7d1aae",113],null,null,false,null,"offline",3,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623f31715210c1e080fa569e557e8fa725a', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 4, 1798907237.252364, NULL, NULL, NULL, '["inv_3dc623f31715210c1e080fa569e557e8fa725a","chat",4,"queued",0,"nothing","subagent","echo",null,null,null,1798907237.252364,4,null,null,1,null,1,null,false,null,86400.0,1798907237.259667,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907237.259667,null,null,null,false,null,"offline",4,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623e3885190842e2f63532f9df39a7aaf74', 'agt_3dc62328724a03aff8039a3c9c427b08', 'queued', 5, 1798907237.260541, NULL, NULL, NULL, '["inv_3dc623e3885190842e2f63532f9df39a7aaf74","chat",4,"queued",0,"error","subagent",null,null,null,null,1798907237.260541,5,null,null,1,null,1,null,false,null,86400.0,1798907237.261478,1,0,null,0.0,null,0,"queued",null,null,"failed",null,1798907237.261478,null,["1444493523d4ef9d079c2d739a6877c4",77],null,false,null,"offline",5,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc62313feb42e214e9f57ddbcc781111e5e0c', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 6, 1798907237.262199, NULL, NULL, NULL, '["inv_3dc62313feb42e214e9f57ddbcc781111e5e0c","chat",9,"settled",0,"delivered","subagent",null,["0aaa3e70f0960c3b4336dee1c6ab51a8",8],null,null,1798907237.262199,6,null,null,1,"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20",2,null,false,null,86400.0,1798907237.263187,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907237.263187,["dfa3d8f30cf03e5b208cd3a448319ac3",6],null,["succeeded",["85aa319d681903c90f6c8b154bbceb7a",8]],false,null,"offline",6,"m1",false,null,"delivered",1798907237.265352,1]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc6239270fdaabc21d985a2714fab0e896e00', 'agt_3dc62328724a03aff8039a3c9c427b08', 'pending', 8, 1798907237.267729, NULL, NULL, 'inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', '["inv_3dc6239270fdaabc21d985a2714fab0e896e00","chat",1,"pending",0,"child","subagent",null,null,null,null,1798907237.267729,8,null,null,1,null,1,"inv_3dc623dd09d984b1a52bf4e30f0b2259808c20",false,null,null,1798907237.267729,1,0,null,0.0,null,0,"queued",null,null,null,null,null,null,null,null,false,null,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc623dd09d984b1a52bf4e30f0b2259808c20', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 7, 1798907237.266336, NULL, NULL, NULL, '["inv_3dc623dd09d984b1a52bf4e30f0b2259808c20","chat",6,"settled",0,"rerun","subagent",null,null,null,null,1798907237.266336,7,null,"inv_3dc62313feb42e214e9f57ddbcc781111e5e0c",2,null,1,null,true,null,86400.0,1798907237.268436,1,0,null,0.0,null,0,"queued",null,null,"cancelled","cancelled by its caller",1798907237.268436,null,null,null,false,null,"offline",7,null,false,null,"dismissed",1798907237.268969,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d', 'agt_3dc62328724a03aff8039a3c9c427b08', 'settled', 8, 1798907237.269467, NULL, NULL, NULL, '["inv_3dc62360d2cf6abe0daf79fe72f03e5d5f688d","chat",6,"settled",0,"erased","subagent",null,null,null,null,1798907237.269467,9,null,null,1,null,1,null,false,null,86400.0,1798907237.269997,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907237.269997,["94e2143bf733edc44dced472c0c2658c",6],null,null,true,null,"offline",8,null,false,null,"dismissed",1798907237.270623,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af5322d0a53eee1322fc3db044eee404b57', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 1, 1798907237.272461, NULL, NULL, NULL, '["inv_ef6af5322d0a53eee1322fc3db044eee404b57","boss",8,"queued",0,"retried","subagent",null,null,null,null,1798907237.272461,1,null,null,1,null,1,null,false,null,86400.0,1798907237.280265,2,2,null,30.0,["a17f8d5f7c360e2e91a4aea2dcfa91b1",8],0,"queued",null,null,"succeeded",null,1798907237.280265,["d95fd227eae79b9d68d263ea5d6248aa",17],null,null,false,null,"offline",1,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 2, 1798907237.281664, NULL, NULL, NULL, '["inv_ef6af5f0aabdeff606491a40af82fa0d7f29d7","boss",5,"queued",0,"bodiless","subagent",null,null,null,null,1798907237.281664,2,null,null,1,null,1,null,false,null,0.5,1798907237.282805,1,0,null,0.0,null,0,"queued",null,null,"lost","the result was announced as succeeded, but no body followed: no sign of life for 0.5 s",1798907237.78412,null,null,null,false,null,"offline",2,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433f575a0ac3251477206bd43557bdc90ea5', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'settled', 1, 1798907238.06931, NULL, NULL, NULL, '["inv_1b433f575a0ac3251477206bd43557bdc90ea5","sleeper",8,"settled",0,"inline","subagent",null,null,"trn_bf63cc6ccdee5e003","report",1798907238.06931,1,null,null,1,null,1,null,false,null,86400.0,1798907238.070254,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907238.070254,["08243666f926aa4e5b884b8ef1fc3b93",1],null,null,false,null,"inline",1,"m1",false,null,"delivered",1798907238.088497,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_ef6af52f2870cb672d7247dd07d860ed3fb993', 'agt_ef6af54fc8e99a3d7dd8858ddaa60763', 'queued', 3, 1798907237.78639, NULL, NULL, NULL, '["inv_ef6af52f2870cb672d7247dd07d860ed3fb993","boss",7,"queued",0,"command","command","sh",["e1f0a489bf40d67b3b6fa622aee1c82f",56],null,null,1798907237.78639,3,null,null,1,null,1,null,false,null,86400.0,1798907238.065849,1,1,null,30.0,null,8,"queued",null,null,"cancelled","cancelled by its caller",1798907238.065849,null,null,["failed",["ed00d3c84f305ffbed13be3557fb4d88",38]],false,null,"offline",3,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_dca5db45fee45032c0102798aa77c41e331659', 'agt_dca5db544f061549b681906ec78d8ec0', 'settled', 1, 1798907238.098173, NULL, NULL, NULL, '["inv_dca5db45fee45032c0102798aa77c41e331659","former",6,"settled",0,"orphan","subagent",null,null,null,"item",1798907238.098173,1,null,null,1,null,1,null,false,null,86400.0,1798907238.103336,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907238.103336,["6a39618aaed9bbcbf0d9a21237f000b4",8],null,null,false,null,"offline",1,null,false,"work_item_closed","work_item_closed",1798907238.103336,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433fcbdece4000303ea5aa2deb5cf6447949', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'settled', 2, 1798907238.071039, NULL, NULL, NULL, '["inv_1b433fcbdece4000303ea5aa2deb5cf6447949","sleeper",13,"settled",0,"call","agent","expert",["336d8ecb1c7b0dace71048e6c7bb4f7b",4],"trn_bf63cc6ccdee5e003","report",1798907238.071039,2,null,null,1,null,1,null,false,null,86400.0,1798907238.081658,1,0,null,0.0,null,0,"settled","m1","trn_bf63cc6ccdee5e004","succeeded",null,1798907238.081658,["01029531e5fb21e29fd008adb4352b1f",7],null,null,false,2,"late",2,"m1",false,null,"delivered",1798907238.088497,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_1b433f9788754c5b2d36f3037d4ed1abc7db19', 'agt_1b433f63c48e0f46ebc9efa92624d676', 'pending', 3, 1798907238.096328, NULL, NULL, NULL, '["inv_1b433f9788754c5b2d36f3037d4ed1abc7db19","sleeper",2,"pending",0,"awaited","subagent",null,null,"trn_bf63cc6ccdee5e006",null,1798907238.096328,3,null,null,1,null,1,null,false,null,null,1798907238.096328,1,0,null,0.0,null,0,"queued",null,null,null,null,null,null,null,null,false,8,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_c761d17b744edaddf2226444cc5816715fc657', 'agt_c761d14dcff220a92c4c2992aa69df2f', 'admitted', 1, 1798907238.107499, NULL, NULL, NULL, '["inv_c761d17b744edaddf2226444cc5816715fc657","crashed",5,"admitted",0,"reserved","subagent",null,null,"trn_bf63cc6ccdee5e008",null,1798907238.107499,1,null,null,1,null,1,null,false,null,86400.0,1798907238.108186,1,0,null,0.0,null,0,"queued",null,null,"succeeded",null,1798907238.108186,["6431ced32f49195a7a34394d92153ae3",8],null,null,false,null,"inline",1,"m1",false,null,null,null,0]');
INSERT INTO public.settlement_invocations VALUES ('inv_c761d107b05f7f9f777773a6af066194d4b1f4', 'agt_c761d14dcff220a92c4c2992aa69df2f', 'pending', 2, 1798907238.10985, NULL, NULL, NULL, '["inv_c761d107b05f7f9f777773a6af066194d4b1f4","crashed",2,"pending",0,"held","subagent",null,null,"trn_bf63cc6ccdee5e008",null,1798907238.10985,2,null,null,1,null,1,null,false,null,null,1798907238.10985,1,1,"att_bf63cc6ccdee5e009",30.0,null,0,"queued",null,null,null,null,null,null,null,null,false,null,null,0,null,false,null,null,null,0]');
INSERT INTO public.settlement_leases VALUES ('trn_bf63cc6ccdee5e008', 'agt_c761d14dcff220a92c4c2992aa69df2f', 30, 1798907268.106896, NULL);
INSERT INTO public.settlement_leases VALUES ('att_bf63cc6ccdee5e009', 'inv_c761d107b05f7f9f777773a6af066194d4b1f4', 30, 1798907268.110416, NULL);
INSERT INTO public.settlement_meta VALUES ('ledger', '3b4c9370c3ad4ff58ba77c823c276b1d');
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
